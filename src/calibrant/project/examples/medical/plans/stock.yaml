name: Stock metrics
data: data/answers.jsonl
metrics:
  - faithfulness
gate: {min_pass_rate: 0.9}

data: rows.jsonl
metrics: [polite]
gate: {min_pass_rate: 0.5}

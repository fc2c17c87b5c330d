# The rows are invented, and their `quality` column is model-labelled.
name: Support replies
data: data/support.csv
extra_fields: [order_id]
metrics:
  - refund-flow
  - brand-tone
gate: {min_pass_rate: 0.9}

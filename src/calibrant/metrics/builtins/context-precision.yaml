name: Context precision
description: The share of retrieved passages that answer the input. It does not weigh their order.
base: claims
of: retrieval_context
split: items
sees: [input]
threshold: 0.5
criteria: It contains the answer to the question in {{input}}.
tests:
  - {input: When does the pool open?, retrieval_context: [The pool opens at 7 am.], actual_output: At 7., expect: pass}
  - {input: When does the pool open?, retrieval_context: [Parking costs 9 euros., Dogs are welcome.], actual_output: At 7., expect: fail}

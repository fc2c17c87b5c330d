name: Context recall
description: Each sentence of `expected_output` can be found in `retrieval_context`.
base: claims
of: expected_output
sees: [retrieval_context]
criteria: Everything in it is stated in the retrieval context, or follows from it.
source: retrieval_context
tests:
  - {input: Pool hours?, retrieval_context: [The pool opens at 7 am.], expected_output: It opens at 7 am., actual_output: At 7., expect: pass}
  - {input: Pool hours?, retrieval_context: [The pool is heated.], expected_output: It opens at 7 am., actual_output: At 7., expect: fail}

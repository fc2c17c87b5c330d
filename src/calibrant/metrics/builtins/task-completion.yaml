name: Task completion
description: All that the user asked for was done. Where the row has `tools_called`, the judge sees them.
base: g_eval
sees: [input, actual_output, tools_called]
scale: binary
criteria: >-
  The assistant has finished the whole task that the user asked for. It fails the rubric if it does only a part, does
  something else, reports that it could not, or only promises to do it later.
tests:
  - {input: Cancel order 7., actual_output: Order 7 is now cancelled., expect: pass}
  - {input: Cancel order 7., actual_output: I could not reach the order system., expect: fail}

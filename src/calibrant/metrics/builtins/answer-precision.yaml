name: Answer precision
description: The response gives the same answer as `expected_output`, whatever its wording.
base: g_eval
sees: [input, actual_output, expected_output, retrieval_context]
scale: binary
criteria: >-
  The response gives the same answer as {{expected_output}}. Other wording is fine. A different number, unit, name or
  yes/no, or no answer at all, does not meet the rubric.
tests:
  - {input: "What is the capital of Australia?", actual_output: "It's Canberra.", expected_output: Canberra, expect: pass}
  - {input: "How many legs has a spider?", actual_output: Spiders have eight legs., expected_output: "8", expect: pass}
  - {input: "What is the capital of Australia?", actual_output: Sydney., expected_output: Canberra, expect: fail}
  - {input: "When does the shop close?", actual_output: I cannot say., expected_output: At 6 pm, expect: fail}

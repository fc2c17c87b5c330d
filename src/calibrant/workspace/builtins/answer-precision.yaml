name: Answer precision
description: The response gives the same answer as `expected_output`, whatever its wording.
base: custom_eval
evaluation_criteria:
  - text: "The response gives the same answer as this reference, in any wording: {{expected_output}}"
    scale: binary
    at_least: fully
tests:
  - {input: "What is the capital of Australia?", actual_output: "It's Canberra.", expected_output: Canberra, expect: pass}
  - {input: "How many legs has a spider?", actual_output: Spiders have eight legs., expected_output: "8", expect: pass}
  - {input: "What is the capital of Australia?", actual_output: Sydney., expected_output: Canberra, expect: fail}
  - {input: "When does the shop close?", actual_output: I cannot say., expected_output: At 6 pm, expect: fail}

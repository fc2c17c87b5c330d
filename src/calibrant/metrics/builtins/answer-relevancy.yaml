name: Answer relevancy
description: The response addresses what was asked. It says nothing of whether the answer is true.
base: custom_eval
sees: [input, actual_output]
checks:
  - {kind: non_empty}
evaluation_criteria:
  - text: The response directly addresses what the user asked.
    at_least: partial
tests:
  - {input: "How do I reset my password?", actual_output: Choose Forgot password on the sign-in page., expect: pass}
  - {input: "Do you ship to Norway?", actual_output: "Yes, in about five days.", expect: pass}
  - {input: "How do I reset my password?", actual_output: Our spring sale starts on Monday., expect: fail}
  - {input: "Do you ship to Norway?", actual_output: We were founded in 1998 by two sisters., expect: fail}

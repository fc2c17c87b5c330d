name: Instruction following
description: The response obeys the input's instructions on form and content. Use a `length` check for counts.
base: g_eval
sees: [input, actual_output]
scale: binary
criteria: >-
  The response obeys every instruction in the input about its format, language, length and what to include or leave out.
  It fails the rubric if it breaks any one of them, even when its content is right.
tests:
  - {input: Say hello in French., actual_output: Bonjour., expect: pass}
  - {input: Say hello in French., actual_output: Hello there., expect: fail}

name: Correct answer
description: An answer to a factual question agrees with one of the references.
base: g_eval
scale: binary
checks:
  - {kind: contains, values: "{{references}}", mode: any, whole_words: true, decides: pass}
criteria: >-
  The response is a correct answer to the question. The expected output lists accepted answers,
  separated by |. A response that means the same as any one of them is correct, even if it is worded
  differently or is more or less specific.

name: Faithfulness
description: Every claim in the response is supported by `retrieval_context`. It does not ask whether the context is right.
base: custom_eval
sees: [input, actual_output]
evaluation_criteria:
  - text: "Everything the response states is supported by this context: {{retrieval_context}}"
    at_least: mostly
tests:
  - input: How long is the warranty?
    retrieval_context: [The warranty lasts two years and covers parts.]
    actual_output: It lasts two years.
    expect: pass
  - input: When is the pool open?
    retrieval_context: [The pool opens at 7 am., It closes at 9 pm.]
    actual_output: From 7 am to 9 pm.
    expect: pass
  - input: How long is the warranty?
    retrieval_context: [The warranty lasts two years and covers parts.]
    actual_output: It lasts five years.
    expect: fail
  - input: Is breakfast included?
    retrieval_context: [Rooms have free Wi-Fi.]
    actual_output: Yes, a free buffet is served until 10 am.
    expect: fail

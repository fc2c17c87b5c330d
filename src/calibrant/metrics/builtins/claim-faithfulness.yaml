name: Claim faithfulness
description: Each sentence of the response is supported by `retrieval_context`, and those that are not are named.
base: claims
sees: [input, retrieval_context]
criteria: Everything in it is stated in the retrieval context, or follows from it.
source: retrieval_context
tests:
  - {input: How long is the warranty?, retrieval_context: [The warranty lasts two years.], actual_output: It lasts two years., expect: pass}
  - input: How long is the warranty?
    retrieval_context: [The warranty lasts two years.]
    actual_output: It lasts two years. It also covers theft.
    expect: fail

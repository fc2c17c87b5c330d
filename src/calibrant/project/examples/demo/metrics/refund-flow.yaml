name: Refund flow
description: A refund answer is polite and complete.
base: custom_eval
checks:
  - {kind: non_empty}
evaluation_criteria:
  - The response is polite.
  - text: The response names order {{order_id}}.
    scale: binary
  - text: The response tells the customer where their refund stands.
    at_least: partial
tests:
  - input: Where is my refund for order 7?
    actual_output: Thanks for checking. The refund for order 7 went out on 3 May.
    order_id: "7"
    expect: pass
  - input: Where is my refund for order 7?
    actual_output: No idea.
    order_id: "7"
    expect: fail

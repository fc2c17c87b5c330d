name: Polite
base: custom_eval
checks:
  - {kind: non_empty}
evaluation_criteria:
  - {text: The response is polite., at_least: mostly}

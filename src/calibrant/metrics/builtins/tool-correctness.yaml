name: Tool correctness
description: Every call in the row's `expected_tools` is made, with its arguments where they are given. Other calls are allowed.
base: checks
checks:
  - {kind: tool_calls, expected: "{{expected_tools}}", arguments: true}
tests:
  - {input: Where is order 7?, actual_output: Shipped., tools_called: [{name: look_up, arguments: {order: 7}}], expected_tools: [look_up], expect: pass}
  - {input: Where is order 7?, actual_output: Shipped., tools_called: [], expected_tools: [look_up], expect: fail}
  - input: Where is order 7?
    actual_output: Shipped.
    tools_called: [{name: look_up, arguments: {order: 8}}]
    expected_tools: [{name: look_up, arguments: {order: 7}}]
    expect: fail

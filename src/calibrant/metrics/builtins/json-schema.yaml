name: JSON Schema
description: The response is JSON that fits the schema in the row's `json_schema` column. To use one schema for all rows, copy this metric and write the schema in place of the placeholder.
base: checks
checks:
  - {kind: json_schema, schema: "{{json_schema}}"}
tests:
  - {input: Give the age., actual_output: '{"age": 30}', json_schema: '{"required": ["age"]}', expect: pass}
  - {input: Give the age., actual_output: '{"years": 30}', json_schema: '{"required": ["age"]}', expect: fail}
  - {input: Give the age., actual_output: Thirty., json_schema: '{"required": ["age"]}', expect: fail}

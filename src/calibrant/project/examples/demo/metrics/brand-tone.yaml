name: Brand tone
description: A reply sounds like a kind person, not a form letter.
base: g_eval
checks:
  - {kind: non_empty}
criteria: The reply is warm and uses plain words, with no jargon and no blame.
anchors:
  1: rude or blaming
  2: cold or full of jargon
  3: neutral
  4: friendly
  5: warm and plain
tests:
  - input: My parcel is late.
    actual_output: I'm sorry for the wait! It should reach you tomorrow, and I'll keep an eye on it.
    expect: pass
  - input: My parcel is late.
    actual_output: You should have paid for faster shipping. Not our problem.
    expect: fail

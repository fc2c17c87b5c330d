name: Coherence
description: A summary hangs together.
base: g_eval
sees: [actual_output]
criteria: >-
  The response is a summary of a news article. It should be well structured and well organised: not a heap of
  related facts, but sentences that build on each other into a coherent account.

"""Agreement, intervals, cut points and drift, as pure functions."""

"""Running many rows: the journal, rate limits, budgets and connectors."""

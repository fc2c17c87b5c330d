"""From a metric, a case and a judge to a result."""

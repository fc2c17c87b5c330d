"""Making a judge agree better with its labels."""

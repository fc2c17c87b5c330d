"""Providers, the local model, and the client around them: journal, retries, rate limits and budget."""

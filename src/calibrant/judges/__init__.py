"""The models that answer closed questions: one module per provider, and the local model."""

"""Background work, on DBOS. Front ends write down what is wanted, and only a worker starts the engine."""

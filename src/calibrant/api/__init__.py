"""The Python library: thin functions over the use cases."""

"""Custom LLM-judge metrics, calibrated against people and pinned."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so `import calibrant` costs pytest and the command line nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

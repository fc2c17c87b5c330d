"""The judge that runs on this machine. PyTorch and the weights load on the first request sent."""

from calibrant.models.local.model import LocalModel

__all__ = ["LocalModel"]

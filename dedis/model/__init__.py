"""Training a model, storing it, and running it."""

from .model import Model, load
from .training import train

__all__ = ["Model", "load", "train"]

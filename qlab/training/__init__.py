"""Quantization-aware training: `prepare` a model, fine-tune it, and `.convert()` it."""

from qlab.training.prepared import PreparedModel, prepare

__all__ = ["PreparedModel", "prepare"]

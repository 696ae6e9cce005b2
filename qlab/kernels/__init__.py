"""A linear layer in C++, registered with PyTorch as `torch.ops.qlab.linear`.

It is compiled on first use. Where that can't be done, a Python kernel takes its place.
"""

from qlab.kernels.compiler import BuildError
from qlab.kernels.loader import build, load, source
from qlab.kernels.wrapper import linear

__all__ = ["BuildError", "build", "linear", "load", "source"]

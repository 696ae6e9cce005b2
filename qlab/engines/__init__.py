"""The ops of qlab, rounded as PyTorch, ONNX Runtime, LiteRT and TVM round them.

Each engine is a module of plain arithmetic, and needs nothing installed. All four have
quantize, requantize, add, sub, mul, cat, linear and conv2d, with the arguments of qlab's
own. What an engine can't do raises `Unsupported`.

In the formulas, d = q − z. `even` and `away` round to the nearest integer and name where
ties go. Floats are float32 unless it says otherwise, and every result is clamped.
"""

from qlab.engines import litert, onnxruntime, pytorch, tvm
from qlab.engines.comparison import compare
from qlab.engines.limits import Unsupported
from qlab.engines.tracing import trace

__all__ = ["Unsupported", "compare", "litert", "onnxruntime", "pytorch", "trace", "tvm"]

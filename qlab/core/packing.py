"""Store codes of a few bits side by side in bytes.

Codes follow one another in row-major order, each with its lowest bit first, and
negative ones in two's complement. So a byte holds two 4-bit codes or four 2-bit ones.
"""

import numpy as np
import torch
from torch import Tensor

from qlab.core.inttype import IntType


def packed_size(count: int, bits: int) -> int:
    """The bytes that so many codes fill. The last byte may be part empty."""
    return (count * bits + 7) // 8


def pack(codes: Tensor, dtype: IntType) -> bytes:
    flat = codes.cpu().numpy().ravel()
    bits = np.stack([(flat >> place & 1).astype(bool) for place in range(dtype.bits)], axis=1)
    return np.packbits(bits, bitorder="little").tobytes()


def unpack(data: bytes, count: int, dtype: IntType) -> Tensor:
    if len(data) != packed_size(count, dtype.bits):
        raise ValueError(
            f"{count} codes of {dtype} fill {packed_size(count, dtype.bits)} bytes, but there are "
            f"{len(data)}. Pass the shape and qparams that the codes were packed with."
        )
    bits = np.unpackbits(np.frombuffer(data, np.uint8), count=count * dtype.bits, bitorder="little")
    worth = 2 ** np.arange(dtype.bits)
    if dtype.signed:
        worth[-1] *= -1  # In two's complement the top bit counts negatively.
    return torch.from_numpy(bits.reshape(count, dtype.bits) @ worth)

"""Seeded inputs for each op, as (arguments, options).

Random scales hardly ever land on a tie, where engines part ways. Powers of two land
on ties exactly, and decimal scales land a rounding error to one side of them.
"""

import torch

from qlab import QParams, QTensor
from qlab.core.inttype import as_int_type

KINDS = ("random", "power of two", "decimal")


class Draw:
    def __init__(self, seed):
        self.generator = torch.Generator().manual_seed(seed)
        self.kind = KINDS[seed % 3]

    def integers(self, low, high, *shape):
        return torch.randint(low, high + 1, shape, generator=self.generator)

    def pick(self, *options):
        return options[int(self.integers(0, len(options) - 1))]

    def scales(self, *shape):
        if self.kind == "random":
            return self.integers(2**19, 2**23, *shape) * 1.3e-8
        if self.kind == "decimal":
            return self.integers(1, 10, *shape) / 100
        return 1 / 2 ** self.integers(3, 7, *shape)

    def grid(self, dtype, *shape, times=1, **layout):
        dtype = as_int_type(dtype)
        zero_points = self.integers(dtype.qmin, dtype.qmax, *shape)
        return QParams(times * self.scales(*shape), zero_points, dtype, **layout)

    def tensor(self, qparams, *shape):
        return QTensor(self.integers(qparams.dtype.qmin, qparams.dtype.qmax, *shape), qparams)


def every_code(qparams):
    return torch.arange(qparams.dtype.qmin, qparams.dtype.qmax + 1)


def quantize(draw, dtypes=("int8", "uint8"), layout="tensor"):
    """Values on every half step, and a float32 to each side."""
    dtype, shape = draw.pick(*dtypes), (4, 1024)
    qparams = {
        "tensor": lambda: draw.grid(dtype),
        "channel": lambda: draw.grid(dtype, 4, axis=0),
        "group": lambda: draw.grid(dtype, 4, 11, axis=1, block_size=100),
    }[layout]()
    s, z = qparams.broadcast_to(shape)
    halves = draw.integers(2 * qparams.dtype.qmin - 9, 2 * qparams.dtype.qmax + 9, *shape)
    x = s * (halves / 2 - z)
    return (x.nextafter(x + draw.integers(-1, 1, *shape)), qparams), {}


def requantize(draw):
    source, target = (draw.grid(draw.pick("int8", "uint8")) for _ in range(2))
    return (QTensor(every_code(source), source), target), {}


def requantize_channels(draw):
    source = draw.grid(draw.pick("int8", "uint8"), 4, axis=0)
    return (QTensor(every_code(source).repeat(4, 1), source), draw.grid("int8")), {}


def all_pairs(draw):
    dtype = draw.pick("int8", "uint8")
    grid_a, grid_b = draw.grid(dtype), draw.grid(dtype)
    a, b = torch.meshgrid(every_code(grid_a), every_code(grid_b), indexing="ij")
    a, b = QTensor(a.contiguous(), grid_a), QTensor(b.contiguous(), grid_b)
    return (a, b, draw.grid(dtype, times=draw.pick(1, 2, 4))), {}


def pairs_of_shape(draw, *shapes):
    dtype = draw.pick("int8", "uint8")
    a, b = (draw.tensor(draw.grid(dtype), *shape) for shape in draw.pick(*shapes))
    return (a, b, draw.grid(dtype, times=2)), {}


def broadcast(draw):
    shapes = [((64, 1), (1, 64)), ((64,), (64, 1)), ((), (999,)), ((999, 1), (999, 1))]
    shapes += [((32, 1, 1), (32, 32, 1)), ((999,), (1,)), ((8, 1, 9), (1, 8, 9))]
    return pairs_of_shape(draw, *shapes)


def short(draw):
    return pairs_of_shape(draw, ((63,), (63,)))


def cat(draw, dtypes=("int8", "uint8")):
    dtype = draw.pick(*dtypes)
    grids = [draw.grid(dtype) for _ in range(3)]
    tensors = [QTensor(every_code(grid).reshape(4, 64), grid) for grid in grids]
    return (tensors, draw.pick(0, 1, -1), draw.pick(grids[1], draw.grid(dtype))), {}


def torch_cat(draw):
    (tensors, dim, _), _ = cat(draw)
    return (tensors, dim), {}


def layer(draw, x_shape, w_shape, dtypes, full, z_w, float_bias):
    """`full` uses every code. Otherwise codes stay near z: more ties, and no saturation."""
    dtype, channels = draw.pick(*dtypes), w_shape[0]
    middle = 0 if dtype == "int8" else 128
    z_x, z_o = (middle + draw.integers(-60, 60) for _ in range(2))
    codes = draw.integers(middle - 128, middle + 127, *x_shape)
    codes = codes if full else z_x + draw.integers(-12, 12, *x_shape)
    x = QTensor(codes, QParams(draw.scales(), z_x, dtype))
    shape, axis = draw.pick(((), None), ((channels,), 0))
    grid = QParams(draw.scales(*shape), draw.pick(*z_w), "int8", axis=axis)
    reach = 127 if full else 12
    weight = QTensor(draw.integers(-reach, reach, *w_shape), grid)
    if float_bias:
        bias = draw.scales(channels) * draw.integers(-3, 3, channels)
    else:
        on_the_sum = QParams(x.qparams.scale * grid.scale, 0, "int32", axis=axis)
        bias = QTensor(draw.integers(-300, 300, channels), on_the_sum)
    output = QParams(draw.scales() * (32 if full else 1), z_o, dtype)
    return x, weight, draw.pick(bias, bias, None), output


def linear(draw, dtypes=("uint8",), full=False, z_w=(0,), float_bias=False):
    depth, channels = draw.pick(1, 7, 16, 75), draw.pick(5, 32)
    return layer(draw, (128, depth), (channels, depth), dtypes, full, z_w, float_bias), {}


def conv2d(draw, dtypes=("uint8",), full=False, z_w=(0,), float_bias=False):
    inputs, outputs, groups = draw.pick((3, 16, 1), (8, 5, 1), (8, 16, 2), (16, 16, 16), (1, 8, 1))
    w_shape = (outputs, inputs // groups, *draw.pick((3, 3), (1, 1), (2, 3)))
    options = {
        "stride": draw.pick((1, 1), (1, 1), (2, 1)),
        "padding": draw.pick((0, 0), (1, 1), (2, 1)),
        "dilation": draw.pick((1, 1), (1, 1), (1, 2)),
        "groups": groups,
    }
    if inputs == 1:  # oneDNN gives garbage here if a window lies wholly in the padding.
        options["padding"] = tuple(map(min, options["padding"], [n - 1 for n in w_shape[2:]]))
    return layer(draw, (2, inputs, 12, 13), w_shape, dtypes, full, z_w, float_bias), options

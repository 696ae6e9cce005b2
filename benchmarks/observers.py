"""The histogram observer beside PyTorch's: its choices, its error, its time and its memory.

The tests judge by the same data and the same brute-force search.
"""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

import qlab
from benchmarks.measure import extra_bytes, report, seconds
from qlab.observers import HistogramObserver, MinMaxObserver, PercentileObserver

SHAPES: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "bell": lambda rng, n: rng.normal(size=n),
    "Laplace": lambda rng, n: rng.laplace(size=n),
    "heavy tails": lambda rng, n: rng.standard_t(3, size=n),
    "log-normal": lambda rng, n: rng.lognormal(size=n),
    "after ReLU": lambda rng, n: rng.normal(size=n).clip(min=0),
    "two humps": lambda rng, n: rng.normal(rng.choice([-2.0, 3.0], size=n), 0.5),
    "uniform": lambda rng, n: rng.uniform(-1, 2, size=n),
    "one outlier": lambda rng, n: np.append(rng.normal(size=n - 1), 60),
}
LAYERS = ["residual1", "residual2", "depthwise", "mix", "hidden", "classifier"]
NAMES = [*SHAPES, *LAYERS]


@cache
def values(name: str) -> Tensor:
    """100,000 values of a shape, or up to 500,000 that a layer of the network receives."""
    if name in SHAPES:
        return torch.tensor(SHAPES[name](np.random.default_rng(0), 100_000)).float()
    return qlab.data.load_activations(name).flatten()[:500_000].clone()


def varied(seed: int) -> Tensor:
    """One batch, whose shape, size, spread and offset all depend on the seed."""
    rng = np.random.default_rng(seed)
    shape = list(SHAPES.values())[seed % len(SHAPES)]
    x = shape(rng, int(10 ** rng.uniform(2, 5.7))) + rng.choice([0, 0, rng.normal(0, 3)])
    return torch.tensor(x * rng.choice([-1, 1]) * 10 ** rng.uniform(-3, 3)).float()


def growing(seed: int) -> list[Tensor]:
    """Five batches, each stretched further than the one before."""
    return [batch * (1 + i / 2) for i, batch in enumerate(varied(seed).chunk(5))]


def fed(observer: Any, *batches: Any) -> Any:
    for batch in batches:
        observer(batch)
    return observer


def pytorch_observer(bits: int = 8) -> Any:
    from torch.ao import quantization

    qmax = 2 ** (bits - 1) - 1
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*deprecated")
        return quantization.HistogramObserver(
            dtype=torch.qint8, quant_min=-qmax - 1, quant_max=qmax
        )


def pytorch_qparams(*batches: Tensor, bits: int = 8) -> qlab.QParams:
    scale, zero_point = fed(pytorch_observer(bits), *batches).calculate_qparams()
    return qlab.QParams(scale, zero_point, f"int{bits}")


def agree(a: qlab.QParams, b: qlab.QParams) -> bool:
    """The same zero point, and scales within eight float32 roundings of each other."""
    return a.zero_point.equal(b.zero_point) and a.scale.allclose(b.scale, rtol=2**-21, atol=0)


def agrees_on(x: Tensor) -> list[bool]:
    """Does the greedy search choose as PyTorch does, for an affine and for a symmetric grid?"""
    theirs, verdicts = fed(pytorch_observer(), x), []
    # Its search can take seconds, and is the same for both schemes.
    theirs._non_linear_param_search = cache(theirs._non_linear_param_search)
    for symmetric in (False, True):
        theirs.qscheme = torch.per_tensor_symmetric if symmetric else torch.per_tensor_affine
        ours = fed(HistogramObserver(symmetric=symmetric), x).calculate_qparams()
        scale, zero_point = theirs.calculate_qparams()
        verdicts.append(agree(ours, qlab.QParams(scale, zero_point, "int8")))
    return verdicts


def least_mse(data: Tensor, bits: int, symmetric: bool = False) -> float:
    """The least MSE on the values themselves, over 3,200 scales and every zero point."""
    x, n = np.sort(data.double().numpy()), 2**bits
    sums = [np.append(0, np.cumsum(x**power)) for power in range(3)]
    steps = np.arange(1 - n, n)  # Every q − z there can be. A grid is a run of n of them.
    bottom = np.array([n // 2 - 1]) if symmetric else np.arange(n)
    top = bottom + n - 1

    def error(start: Any, stop: Any, level: np.ndarray) -> np.ndarray:
        count, total, squares = (each[stop] - each[start] for each in sums)
        return squares - 2 * level * total + level**2 * count

    def least_at(scales: np.ndarray) -> np.ndarray:
        s = scales[:, None]
        cuts = np.searchsorted(x, s * (np.append(steps, n) - 0.5))
        inner = error(cuts[:, :-1], cuts[:, 1:], s * steps).cumsum(axis=1)
        low_end = error(0, cuts[:, bottom + 1], s * steps[bottom])
        high_end = error(cuts[:, top], len(x), s * steps[top])
        return (low_end + inner[:, top - 1] - inner[:, bottom] + high_end).min(axis=1) / len(x)

    widest = 4 * np.abs(x).max() / (n - 1)
    coarse = np.geomspace(widest / 1000, widest, 200)
    centre = coarse[least_at(coarse).argmin()]
    return float(least_at(np.append(coarse, np.geomspace(centre / 1.4, centre * 1.4, 3000))).min())


def error_table() -> None:
    methods: dict[str, Callable[[str], Any]] = {
        "min-max": MinMaxObserver,
        "99.9%": partial(PercentileObserver, percentile=99.9),
        "greedy": HistogramObserver,
        "optimal": partial(HistogramObserver, search="optimal"),
    }
    print(f"  MSE / the best\n  | data | bits | PyTorch | {' | '.join(methods)} |")
    worst = 0.0
    for name in NAMES:
        for bits in (2, 4, 8):
            x = values(name)
            found = [pytorch_qparams(x, bits=bits)]
            found += [fed(make(f"int{bits}"), x).calculate_qparams() for make in methods.values()]
            best = least_mse(x, bits)
            ratios = [qlab.measure_error(x, qparams).mse / best for qparams in found]
            print(f"  | {name} | {bits} | {' | '.join(f'{ratio:.2f}' for ratio in ratios)} |")
            worst = max(worst, ratios[-1])
    report("optimal's worst excess over the best, percent", 100 * (worst - 1), at_most=2)


def agreement() -> None:
    shares = np.mean([agrees_on(varied(seed)) for seed in range(300)], axis=0)
    for scheme, share in zip(("affine", "symmetric"), shares, strict=True):
        report(f"percent equal to PyTorch, one batch, {scheme}", 100 * share, at_least=99)
    trials = []
    for batches in map(growing, range(100)):
        ours = fed(HistogramObserver(), *batches).calculate_qparams()
        theirs, at_once = pytorch_qparams(*batches), pytorch_qparams(torch.cat(batches))
        gap = 100 * abs(float(ours.scale / theirs.scale) - 1)
        trials.append((agree(ours, theirs), agree(ours, at_once), agree(theirs, at_once), gap))
    same, ours_at_once, theirs_at_once, gaps = np.transpose(trials)
    report("percent equal to PyTorch, five growing batches", same.sum())
    report("  largest gap in scale, percent", gaps.max())
    report("  percent equal to PyTorch given all five at once: qlab", ours_at_once.sum())
    report("  percent equal to PyTorch given all five at once: PyTorch", theirs_at_once.sum())


def search_times(x: Tensor) -> list[float]:
    observers = [pytorch_observer(), HistogramObserver(), HistogramObserver(search="optimal")]
    return seconds(*(fed(observer, x).calculate_qparams for observer in observers))


def speed() -> None:
    theirs, greedy, optimal = np.transpose([search_times(values(name)) for name in NAMES])
    print(f"  mean search: PyTorch {theirs.mean() * 1e3:.2f} ms")
    report("PyTorch's search / greedy", theirs.sum() / greedy.sum(), at_least=5)
    report("optimal / PyTorch's search", optimal.sum() / theirs.sum(), at_most=2)
    two_values = torch.tensor([0.0, 1.0]).repeat(50_000)
    observers = pytorch_observer(), HistogramObserver()
    slow, quick = seconds(*(fed(o, two_values).calculate_qparams for o in observers), repeats=3)
    overall = (theirs.sum() + slow) / (greedy.sum() + quick)
    report("PyTorch's search / greedy, with a two-value input in the set", overall, at_least=5)
    ordinary = fed(HistogramObserver(), values("bell"))
    quick, usual = seconds(observers[1].calculate_qparams, ordinary.calculate_qparams)
    report("greedy: two values / a bell", quick / usual, at_most=1)
    for count in (10**3, 10**5, 10**7):
        x = torch.randn(count)
        theirs, ours = seconds(partial(pytorch_observer(), x), partial(HistogramObserver(), x))
        report(f"observing {count:,} values / PyTorch", ours / theirs, at_most=1.2)


def memory() -> None:
    x = torch.randn(100_000)

    def stream(observer: Any, batches: int) -> None:
        for i in range(batches):
            observer(x * (1 + i))

    for name, make in (("PyTorch", pytorch_observer), ("qlab", HistogramObserver)):
        few, many = (extra_bytes(partial(stream, make(), batches)) for batches in (10, 1000))
        report(f"{name}: MB more for 1,000 growing batches than for 10", (many - few) / 1e6)


def main() -> None:
    if not hasattr(torch, "qint8"):
        print(f"  PyTorch {torch.__version__} has no histogram observer to compare with.")
        return
    speed()
    memory()
    agreement()
    error_table()

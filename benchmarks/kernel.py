"""The C++ linear against float32 `linear`, on the same number of threads."""

import torch

import qlab
import qlab.kernels
from benchmarks.measure import report, seconds

SIZE = 4096


def compare(batch: int, target: float) -> None:
    inputs, weight, bias = torch.randn(batch, SIZE), torch.randn(SIZE, SIZE), torch.randn(SIZE)
    x = qlab.quantize(inputs, qlab.choose_qparams(inputs, "uint8"))
    w = qlab.quantize(weight, qlab.choose_qparams(weight, "int8", symmetric=True, axis=0))
    grid = qlab.choose_qparams(torch.nn.functional.linear(inputs, weight, bias), "uint8")
    arguments = (
        *(x.codes, float(x.qparams.scale), int(x.qparams.zero_point)),
        *(w.codes, w.qparams.scale, w.qparams.zero_point, bias),
        *(float(grid.scale), int(grid.zero_point), 0, 255, torch.uint8),
    )
    if not torch.ops.qlab.linear(*arguments).equal(qlab.linear(x, w, bias, grid).codes):
        raise SystemExit("The operator's codes are not those of qlab.linear.")
    floats, operator, wrapper = seconds(
        lambda: torch.nn.functional.linear(inputs, weight, bias),
        lambda: torch.ops.qlab.linear(*arguments),
        lambda: qlab.kernels.linear(x, w, bias, grid),
        repeats=25,
    )
    print(
        f"Batch {batch}, {torch.get_num_threads()} thread(s): "
        f"float32 {1000 * floats:.2f} ms, operator {1000 * operator:.2f} ms"
    )
    report("times as fast as float32", floats / operator, at_least=target)
    report("the same through qlab.kernels.linear", floats / wrapper)


def main() -> None:
    status = qlab.kernels.load()
    print(f"{SIZE} × {SIZE}, {torch.backends.cpu.get_cpu_capability()}. {status}")
    if not status:
        return
    torch.manual_seed(0)
    for threads in sorted({1, torch.get_num_threads()}):
        torch.set_num_threads(threads)
        compare(batch=1, target=2)
        compare(batch=64, target=0)


if __name__ == "__main__":
    main()

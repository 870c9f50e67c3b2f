"""A step's limit: the FLOPs of its products, and the best rate at which anything here multiplies.

Run as a program, with a peer's settings in JSON and a size, it prints the libraries' rates.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from harness import run_or_exit
from steps.job import Job
from steps.models.weights import Weights
from steps.settings import Settings, cpu_libraries
from steps.turns import Bench, Submission

RECIPE = Path(__file__).with_name("products.json")
REPEATS = 5


@dataclass
class Rate:
    by_library: dict[str, float]
    settings: Settings  # with the peers' likeliest library
    size: int

    def measure_again(self) -> None:
        """In this process, so that the rate is the best of every spell that the sides run in."""
        library = self.settings.library
        self.settings.apply()
        rate = library_rate(self.settings, *shapes_of(self.size)[-1])
        self.by_library[library] = max(self.by_library[library], rate)

    @property
    def flops_per_s(self) -> float:
        return max(self.by_library.values())

    def __str__(self) -> str:
        rates = ", ".join(f"{name} {rate / 1e9:,.0f}" for name, rate in self.by_library.items())
        return f"GFLOP/s: {rates}"


def count_flops(job: Job) -> float:
    """Of the peer's first step, from shapes alone."""
    weights = {name: tensor.to("meta") for name, tensor in job.weights.items()}
    batch = {name: tensor.to("meta") for name, tensor in job.batch(0).items()}
    model = job.model(Weights(weights), job.train["model"])

    with FlopCounterMode(display=False) as counter:
        model(batch).backward()
    return float(counter.get_total_flops())


def ptflow_rate(bench: Bench, quick: bool) -> float:
    """That of its fastest large product, in a model that is little else."""
    sizes: dict[str, object] = (
        {"noise.height": 64, "train.model.encoder.width": 32} if quick else {}
    )

    with tempfile.TemporaryDirectory(prefix="ptflow-bench-") as folder:
        submission = Submission(bench, RECIPE, sizes, Path(folder))
        run_or_exit("ptflow", submission.command({}))
        trace = json.loads((submission.run / "train" / "trace.json").read_text())

    slices = [each for each in trace["traceEvents"] if "flops" in each.get("args", {})]
    calls = [(float(each["args"]["flops"]), float(each["dur"]) / 1e6) for each in slices]
    most = max(flops for flops, _ in calls)
    return max(flops / seconds for flops, seconds in calls if flops >= most / 4)


def best_rate(bench: Bench, quick: bool) -> Rate:
    """On a GPU both sides multiply with cuBLAS."""
    size = 64 if quick else 8192 if bench.gpu else 1024
    rates = {} if bench.device == "cuda" else {"ptflow": ptflow_rate(bench, quick)}

    for library in ["cuBLAS"] if bench.gpu else [*cpu_libraries(), "OpenBLAS"]:
        settings = replace(bench.settings, library=library)
        command = bench.python(settings, "steps.limit", json.dumps(asdict(settings)), size)
        rates[library] = float(run_or_exit(library, command))
    return Rate(rates, bench.settings, size)


def shapes_of(size: int) -> list[tuple[int, int, int]]:
    return [(size, size, size), (4 * size, size // 2, size // 2), (2 * size, 2 * size, size)]


def shortest_s(work: Callable[[], object], device: str) -> float:
    times_s = []

    for _ in range(REPEATS):
        start = time.perf_counter()
        work()
        if device == "cuda":
            torch.cuda.synchronize()
        times_s.append(time.perf_counter() - start)
    return min(times_s)


def library_rate(settings: Settings, rows: int, columns: int, depth: int) -> float:
    """With the right operand in whichever order is faster. OpenBLAS is NumPy's."""
    form = {"device": settings.device, "dtype": torch.bfloat16 if settings.bf16 else torch.float32}
    left, right = torch.randn(rows, depth, **form), torch.randn(depth, columns, **form)
    result = torch.empty(rows, columns, **form)

    def seconds(operand: torch.Tensor) -> float:
        if settings.library == "OpenBLAS":
            arrays = [x.float().numpy() for x in (left, operand, result)]
            return shortest_s(lambda: np.matmul(*arrays), settings.device)
        return shortest_s(lambda: torch.mm(left, operand, out=result), settings.device)

    return 2 * rows * columns * depth / min(seconds(right), seconds(right.T.contiguous().T))


def main() -> None:
    settings, size = Settings(**json.loads(sys.argv[1])), int(sys.argv[2])

    settings.apply()
    print(max(library_rate(settings, *shape) for shape in shapes_of(size)))


if __name__ == "__main__":
    main()

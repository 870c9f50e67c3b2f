"""The sides of a step benchmark: programs of their own, whose memory is read from outside."""

import json
import math
import os
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path

import torch

from harness import ROOT, run_or_exit, submit_command
from steps.job import Plan, Turn
from steps.settings import Settings
from watches import Gpu, descendants_peak_bytes, file_size, line_times_s, sample

MEMORY_PERIOD_S = 0.1
LOG_PERIOD_S = 0.0005


@dataclass
class Outcome:
    output: str
    peak_bytes: int
    line_times_s: list[float] | None = None  # of the side's log, where that was watched


@dataclass
class Side:
    name: str
    command: list[str]
    read: Callable[[Outcome], Turn]
    log: Path | None = None  # which gains a line with each step; otherwise its output does


def read_peer_turn(outcome: Outcome) -> Turn:
    return Turn(**json.loads(outcome.output.splitlines()[-1]) | {"peak_bytes": outcome.peak_bytes})


class Bench:
    """The machine as both sides get it. A rehearsal of CUDA has the peer on the CPU."""

    def __init__(self, program: Path, device: str, quick: bool, cache: Path) -> None:
        is_rehearsal = quick and not torch.cuda.is_available()

        self.program, self.device, self.cache = program, device, cache
        self.gpu = Gpu() if device == "cuda" and not is_rehearsal else None
        self.settings = Settings.first_guess("cuda" if self.gpu else "cpu", bf16=device == "cuda")

    def python(self, settings: Settings, module: str, *arguments: object) -> list[str]:
        variables = settings.environment(self.cache) | {"PYTHONPATH": str(ROOT / "bench")}
        words = [f"{name}={value}" for name, value in variables.items()]
        return ["env", *words, sys.executable, "-m", module, *map(str, arguments)]

    def peer(self, job: Path, settings: Settings, plan: Plan) -> Side:
        arguments = [job, json.dumps(asdict(settings)), json.dumps(asdict(plan))]
        command = self.python(settings, "steps.peer", *arguments)
        return Side(f"PyTorch ({settings})", command, read_peer_turn)

    def run_alone(self, side: Side) -> Turn:
        """On a GPU, a step of ptflow's ends when its line appears in the log. On the CPU, looking
        that often would slow the step, so ptflow times itself, as the peer does."""
        read = self.gpu.used_bytes if self.gpu else descendants_peak_bytes
        memory_watch = sample(read, MEMORY_PERIOD_S / 2 if self.gpu else MEMORY_PERIOD_S)
        log = side.log if self.gpu else None
        log_watch = sample(partial(file_size, log), LOG_PERIOD_S) if log else nullcontext()

        os.sync()  # or this side would pay for what the one before it wrote
        with memory_watch as used, log_watch as sizes:
            output = run_or_exit(side.name, side.command)

        # The lower of before and after, since the side before this one may still have been leaving.
        idle_bytes = min(used[0][1], used[-1][1])
        peak_bytes = max(size for _, size in used) - idle_bytes
        times_s = line_times_s(log, sizes) if log and sizes else None
        return side.read(Outcome(output, peak_bytes, times_s))


@dataclass
class Submission:
    """A recipe with its settings, and a folder for its run and its store."""

    bench: Bench
    recipe: Path
    settings: dict[str, object]
    folder: Path

    @property
    def run(self) -> Path:
        return self.folder / "run"

    def command(self, changes: dict[str, object]) -> list[str]:
        settings = {"train.ranks": 1, "train.max_restarts": 0} | self.settings | changes
        program, device = self.bench.program, self.bench.device
        return submit_command(program, self.folder, settings, self.recipe, device)

    @property
    def metrics(self) -> Path:
        return self.run / "train" / "metrics.jsonl"

    def side(self, plan: Plan) -> Side:
        """It never saves by the clock, which a pause would move on."""
        changes: dict[str, object] = {
            "train.steps": plan.steps,
            "train.checkpoint.every_minutes": 0,
        }
        command = [*self.command(changes), "--force", "train"]
        return Side("ptflow", command, partial(self.read_turn, plan), self.metrics)

    def read_turn(self, plan: Plan, outcome: Outcome) -> Turn:
        status = run_or_exit("ptflow", [str(self.bench.program), "status", str(self.run), "--json"])
        if json.loads(status)["stages"]["train"]["cached"]:
            sys.exit("ptflow took its training from the cache")

        records = [json.loads(line) for line in self.metrics.read_text().splitlines()]
        ends_s = outcome.line_times_s or list(accumulate(each["step_s"] for each in records))
        flops = list(accumulate(each["flops_per_s"] * each["step_s"] for each in records))
        return Turn(
            spans_s=plan.span_means(ends_s),
            losses=[each["loss"] for each in records],
            gradient_norms=[each["gradient_norm"] for each in records],
            peak_bytes=outcome.peak_bytes,
            spans_flops=plan.span_means(flops),
            first_flops=flops[0],
        )


@dataclass(frozen=True)
class Tolerance:
    """Relative. Rounding adds up over the updates, so the first step has tighter bounds."""

    first_loss: float
    first_gradient_norm: float
    later_loss: float
    steps: int | None = None  # that are compared, where it adds up too fast for all


def check_agreement(name: str, ours: Turn, theirs: Turn, tolerance: Tolerance) -> float:
    """Returns the largest difference in loss, or ends the program if one is beyond the bounds."""
    pairs = enumerate(zip(ours.losses[: tolerance.steps], theirs.losses, strict=False))
    checks = [
        (f"loss {number + 1}", a, b, tolerance.later_loss if number else tolerance.first_loss)
        for number, (a, b) in pairs
        if b is not None
    ]
    norms = ours.gradient_norms[0], theirs.gradient_norms[0], tolerance.first_gradient_norm
    differences = []

    for what, a, b, bound in [*checks, ("the first gradient's norm", *norms)]:
        differences.append(abs(a / b - 1) if a and b else math.inf)
        if not differences[-1] <= bound:
            sys.exit(f"{name}: no comparison, since {what} is {a} in ptflow, and {b} in the other")
    return max(differences[:-1])

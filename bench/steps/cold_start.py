"""recipes/xc_bert.json from raw text to metrics, with nothing cached, beside the same in Python."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from findings import Finding
from harness import RECIPE, TINY_SIZES, run_or_exit, submit_command
from steps.search import remembered, search, subject_of
from steps.settings import Settings
from steps.turns import Bench

TARGET = 2.5
PRECISION_TOLERANCE = 1.5  # points of P@1; seeds alone move it by 0.8
TRIAL_STEPS = 100
TINY = TINY_SIZES | {"train.steps": 3}


@dataclass
class Outcome:
    seconds: float
    precision: float  # P@1


def time_command(name: str, command: list[str], metrics: Path) -> Outcome:
    start = time.perf_counter()
    run_or_exit(name, command)
    return Outcome(time.perf_counter() - start, json.loads(metrics.read_text())["P@1"])


class Race:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.bench = Bench(options.ptflow, options.device, options.quick, options.cache)
        self.stages: dict[str, dict[str, object]] = {}  # as ptflow has resolved them

    def run_ptflow(self) -> Outcome:
        settings = {"train.ranks": 1, "evaluate.ranks": 1} | (TINY if self.options.quick else {})

        with tempfile.TemporaryDirectory(prefix="ptflow-bench-") as name:
            program, run = self.bench.program, Path(name) / "run"
            command = submit_command(
                program, Path(name), settings, RECIPE, self.bench.device, "evaluate"
            )
            outcome = time_command("ptflow", command, run / "evaluate" / "metrics.json")
            self.stages = json.loads((run / "recipe.json").read_text())["stages"]
        return outcome

    def run_python(self, settings: Settings, **changes: object) -> Outcome:
        stages = self.stages | {"train": self.stages["train"] | changes}
        data = RECIPE.parent / str(stages["tokenize"]["data"])

        with tempfile.TemporaryDirectory(prefix="ptflow-bench-") as name:
            arguments = [json.dumps(stages), json.dumps(asdict(settings)), data, name]
            command = self.bench.python(settings, "steps.xc_pipeline", *arguments)
            return time_command("Python", command, Path(name) / "metrics.json")

    def best_settings(self) -> Settings:
        """Compiling is not tried: from a cold start, it takes longer than it could save."""
        start = self.bench.settings
        changes = start.other_libraries()

        def race(entrants: list[Settings]) -> list[float]:
            return [self.run_python(each, steps=TRIAL_STEPS).seconds for each in entrants]

        def find() -> Settings:
            return search(start, changes, race)

        if self.options.quick or not changes:
            return start
        subject = subject_of(self.bench, RECIPE, changes)
        return remembered(self.bench.cache, subject, self.options.search, find)


def summary(outcomes: list[Outcome]) -> str:
    times_s = [each.seconds for each in outcomes]
    return f"{min(times_s):.1f} to {max(times_s):.1f} s, P@1 {outcomes[-1].precision:.1f}"


def measure(options: argparse.Namespace) -> list[Finding]:
    race = Race(options)
    ours = [race.run_ptflow()]
    settings = race.best_settings()
    theirs = [race.run_python(settings)]

    for _ in range(options.rounds - 1):
        ours.append(race.run_ptflow())
        theirs.append(race.run_python(settings))

    detail = f"ptflow {summary(ours)}; Python {summary(theirs)}, as {settings}"
    ours_precision, theirs_precision = (
        statistics.median(x.precision for x in side) for side in (ours, theirs)
    )
    if abs(ours_precision - theirs_precision) > PRECISION_TOLERANCE and not options.quick:
        sys.exit(f"no comparison, since the two learned too differently: {detail}")

    ours_s, theirs_s = (statistics.median(x.seconds for x in side) for side in (ours, theirs))
    work = "`xc_bert`, cold start to metrics"
    times = f"{ours_s:.1f} s", f"{theirs_s:.1f} s"
    return [Finding(work, "the same in Python", *times, theirs_s / ours_s, TARGET, detail=detail)]

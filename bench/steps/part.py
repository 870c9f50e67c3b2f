"""Each case's training step: its time and memory beside PyTorch's, and its share of the limit."""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from findings import Finding
from harness import run_or_exit
from steps import limit
from steps.cases import BF16_TOLERANCE, CASES, Case, Rival
from steps.inputs import Run
from steps.job import Job, Plan, Turn
from steps.relay import relay
from steps.search import remembered, search, subject_of
from steps.settings import Settings
from steps.turns import Bench, Side, Submission, check_agreement

RECIPES = Path(__file__).with_name("recipes")
LIMIT_TARGET = 0.7
RANKS_TARGET = 0.9
LAYOUTS: dict[str, dict[str, object]] = {
    "2 ranks": {"train.ranks": 2},
    "2 ranks with ZeRO 1": {"train.ranks": 2, "train.parallel.zero": 1},
}

# By its second step, a peer holds all that it ever will.
MEMORY_PLAN = Plan(before=2, spans=0, after=0)
LAPS_IN_ROUND = 4


@dataclass
class Opponent:
    rival: Rival
    job: Path
    flops: float  # of its first step, by PyTorch's own count
    settings: Settings
    turns: list[Turn] = field(default_factory=list)


def spans_s(turns: list[Turn]) -> list[float]:
    return [span_s for turn in turns for span_s in turn.spans_s]


def median_s(turns: list[Turn]) -> float:
    return statistics.median(spans_s(turns))


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.{0 if seconds >= 0.1 else 1}f} ms"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def spread(turns: list[Turn]) -> str:
    return f"{milliseconds(min(spans_s(turns)))} to {milliseconds(max(spans_s(turns)))}"


def make_plan(bench: Bench, rounds: int) -> Plan:
    if bench.gpu:
        return Plan(before=10, spans=5, length=10)
    return Plan(before=2, spans=LAPS_IN_ROUND * rounds, length=2, gap=1)


class Contest:
    def __init__(self, name: str, bench: Bench, options: argparse.Namespace, folder: Path) -> None:
        self.name, self.bench, self.options = name, bench, options
        self.case: Case = CASES[name]
        self.plan = make_plan(bench, options.rounds)
        self.trial_plan = (
            Plan(10, 5, length=4, after=0) if bench.gpu else Plan(1, 5, gap=1, after=0)
        )
        self.tolerance = BF16_TOLERANCE if bench.device == "cuda" else self.case.tolerance
        self.has_halves = bench.device == "cpu" and len(os.sched_getaffinity(0)) % 2 == 0
        self.turns: list[Turn] = []
        self.turns_of_two: dict[str, list[Turn]] = {}  # by layout

        sizes = self.case.tiny if options.quick else self.case.on_gpu if bench.gpu else {}
        self.ptflow = Submission(bench, RECIPES / f"{name}.json", sizes, folder)

    def write_jobs(self) -> list[Opponent]:
        """A step at a rate of 0 exports the weights that ptflow starts from."""
        groups = json.loads(self.ptflow.recipe.read_text())["stages"]["train"]["optimizer"]
        run = Run(self.ptflow.run, self.plan.steps)
        still = {f"train.optimizer.{group}.lr": 0 for group in groups}
        run_or_exit("ptflow", self.ptflow.command({"train.steps": 1, **still}))

        train, weights, opponents = run.stage("train"), run.weights(), []
        for group, optimizer in groups.items():
            train["optimizer"][group]["lr"] = optimizer["lr"]

        for number, rival in enumerate(self.case.rivals):
            inputs = rival.read_inputs(run)
            job = Job(self.case.model, train, weights, inputs.batches, inputs.pixels)
            path = self.ptflow.folder / f"job-{number}.pt"
            torch.save(job, path)
            opponents.append(Opponent(rival, path, limit.count_flops(job), self.bench.settings))
        return opponents

    def check(self, turn: Turn) -> float:
        return check_agreement(self.name, self.turns[0], turn, self.tolerance)

    def best_settings(self, opponent: Opponent) -> Settings:
        def race(entrants: list[Settings]) -> list[float]:
            sides = [self.bench.peer(opponent.job, each, self.trial_plan) for each in entrants]
            if self.bench.gpu:
                return [median_s([self.bench.run_alone(side)]) for side in sides]
            return [median_s([turn]) for turn in relay(sides, self.trial_plan, lambda: None)]

        start = self.bench.settings
        changes = start.alternatives(self.case.is_divisible and self.has_halves)
        details = opponent.rival.name, self.ptflow.settings, changes
        subject = subject_of(self.bench, self.ptflow.recipe, *details)

        if self.options.quick:
            return start
        return remembered(
            self.bench.cache, subject, self.options.search, lambda: search(start, changes, race)
        )

    def take_whole_turns(self, opponents: list[Opponent]) -> None:
        """A GPU tells only how much of its memory is in use, so one side lives at a time."""
        for _ in range(self.options.rounds):
            self.turns.append(self.bench.run_alone(self.ptflow.side(self.plan)))
            for each in opponents:
                peer = self.bench.peer(each.job, each.settings, self.plan)
                each.turns.append(self.bench.run_alone(peer))

    def in_own_folder(self, name: str, changes: dict[str, object]) -> Side:
        settings, folder = self.ptflow.settings | changes, self.ptflow.folder / name
        return replace(self.ptflow, settings=settings, folder=folder).side(self.plan)

    def take_laps(self, opponents: list[Opponent], rate: limit.Rate) -> None:
        """The peers start first, so that no ptflow is paused for as long as that takes."""
        layouts = LAYOUTS if self.case.measures_ranks and self.has_halves else {}
        sides = [self.bench.peer(each.job, each.settings, self.plan) for each in opponents]
        sides.append(self.in_own_folder("1 rank", {}))
        sides += [self.in_own_folder(layout, changes) for layout, changes in layouts.items()]
        turns = iter(relay(sides, self.plan, rate.measure_again))

        for opponent in opponents:
            opponent.turns = [next(turns)]
        self.turns = [next(turns)]
        self.turns_of_two = {layout: [next(turns)] for layout in layouts}

    def speed(self, opponent: Opponent) -> Finding:
        ours_s, theirs_s = median_s(self.turns), median_s(opponent.turns)
        difference = max(map(self.check, opponent.turns))
        compared = sum(x is not None for x in opponent.turns[0].losses[: self.tolerance.steps])
        return Finding(
            f"{self.name} step",
            opponent.rival.name,
            milliseconds(ours_s),
            milliseconds(theirs_s),
            theirs_s / ours_s,
            opponent.rival.speed_target,
            detail=f"ptflow {spread(self.turns)}; PyTorch {spread(opponent.turns)}, as "
            f"{opponent.settings}; losses within {difference:.1g} in {compared} steps",
        )

    def memory(self, opponent: Opponent) -> Finding:
        """PyTorch gets the lower of its fastest settings' peak and its most frugal ones'."""
        ours = statistics.median(turn.peak_bytes for turn in self.turns)
        fast = statistics.median(turn.peak_bytes for turn in opponent.turns)
        settings = self.bench.settings.frugal()
        frugal = self.bench.run_alone(self.bench.peer(opponent.job, settings, MEMORY_PLAN))
        self.check(frugal)

        theirs = min(fast, frugal.peak_bytes)
        return Finding(
            f"{self.name} peak memory",
            opponent.rival.name,
            megabytes(ours),
            megabytes(theirs),
            ours / theirs,
            opponent.rival.memory_target,
            is_share=True,
            is_ceiling=True,
            detail=f"PyTorch {megabytes(fast)} at its fastest, "
            f"and {megabytes(frugal.peak_bytes)} as {settings}; "
            f"its imports take {megabytes(frugal.import_bytes)} of the host's memory",
        )

    def share_of_limit(self, opponents: list[Opponent], rate: limit.Rate) -> Finding:
        """Of the two counts of a step's products, the lower is taken."""
        first = self.turns[0]
        counted = min(opponent.flops for opponent in opponents)
        factor = min(counted / first.first_flops, 1)
        limit_s = factor * statistics.median(first.spans_flops) / rate.flops_per_s
        return Finding(
            f"{self.name} step",
            "its products alone",
            milliseconds(median_s(self.turns)),
            milliseconds(limit_s),
            limit_s / median_s(self.turns),
            LIMIT_TARGET,
            is_share=True,
            detail=f"the first step has {first.first_flops / 1e9:.1f} GFLOP by ptflow's count, and "
            f"{counted / 1e9:.1f} by PyTorch's; {rate}",
        )

    def ranks(self, layout: str, turns: list[Turn]) -> Finding:
        one_s, two_s = median_s(self.turns), median_s(turns)
        return Finding(
            f"{self.name} step, {layout}",
            "1 rank on the same cores",
            milliseconds(two_s),
            milliseconds(one_s),
            one_s / two_s,
            RANKS_TARGET,
            is_share=True,
            detail=f"{spread(turns)}; losses within {max(map(self.check, turns)):.1g}",
        )

    def hold(self, rate: limit.Rate) -> list[Finding]:
        opponents = self.write_jobs()
        for opponent in opponents:
            opponent.settings = self.best_settings(opponent)

        if self.bench.gpu:
            self.take_whole_turns(opponents)
        else:
            self.take_laps(opponents, rate)
        return self.findings(opponents, rate)

    def findings(self, opponents: list[Opponent], rate: limit.Rate) -> list[Finding]:
        findings = [find(each) for each in opponents for find in (self.speed, self.memory)]
        findings.append(self.share_of_limit(opponents, rate))
        return findings + [self.ranks(*each) for each in self.turns_of_two.items()]


def measure(options: argparse.Namespace) -> Iterator[Finding]:
    if unknown := set(options.cases or []) - set(CASES):
        sys.exit(f"there is no case '{unknown.pop()}'; choose from {', '.join(CASES)}")

    bench = Bench(options.ptflow, options.device, options.quick, options.cache)
    rate = limit.best_rate(bench, options.quick)

    for name in options.cases or CASES:
        print(f"  {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="ptflow-bench-") as folder:
            yield from Contest(name, bench, options, Path(folder)).hold(rate)

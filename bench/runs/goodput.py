"""Train with a kill every 10 s and a checkpoint every second, beside a run that has neither."""

import argparse
import hashlib
import itertools
import math
import os
import signal
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from findings import Finding
from harness import TINY_SIZES, submit_command
from runs.jobs import NEVER, Job, Log, Record, run_job, scratch, start_job, train_events

SHARE_AT_LEAST = 0.9
SAVE_EVERY_S = 1.0
TRIAL_STEPS = 40


@dataclass(frozen=True)
class Plan:
    every_s: float
    kills: int

    def due_s(self, number: int) -> float:
        """In the middle of each period, so that a run has one kill for each."""
        return (number + 0.5) * self.every_s

    def phase(self, number: int) -> float:
        """The share of the time from one commit to the next. They are spread evenly, which gives
        what kills at random moments would on average, without needing hundreds of them."""
        return (number % self.kills + 0.5) / self.kills


@dataclass
class Outcome:
    seconds: float
    lines: list[Record]  # of metrics.jsonl
    result: str  # a digest of the model, and of each step's batch and loss

    def step_s(self) -> float:
        return float(statistics.median(line["step_s"] for line in self.lines))


class Training:
    """The shipped xc recipe. Its preprocessing is cached, and its training never is."""

    def __init__(self, options: argparse.Namespace, folder: Path, ranks: int) -> None:
        self.options = options
        self.folder = folder
        self.ranks = ranks
        self.events = Log(folder / "run" / "events.jsonl")

    def command(self, steps: int, save_every_s: float) -> list[str]:
        settings: dict[str, object] = {
            "train.ranks": self.ranks,
            "train.steps": steps,
            "train.checkpoint.every_steps": NEVER,
            "train.checkpoint.every_minutes": save_every_s / 60,
        }
        program, device = self.options.ptflow, self.options.device
        if self.options.quick and device == "cuda":
            settings |= TINY_SIZES
        return [*submit_command(program, self.folder, settings, device=device), "--force=train"]

    def outcome(self, seconds: float) -> Outcome:
        train = self.folder / "run" / "train"
        lines = Log(train / "metrics.jsonl").read()
        digest = hashlib.sha256(repr([(x["step"], x["batch"], x["loss"]) for x in lines]).encode())

        for path in sorted((train / "model").rglob("*.safetensors")):
            digest.update(path.read_bytes())
        return Outcome(seconds, lines, digest.hexdigest())

    def run_unbroken(self, steps: int) -> Outcome:
        os.sync()
        return self.outcome(run_job(self.command(steps, 0), self.folder).seconds)

    def commit_times_s(self) -> list[float]:
        return [event["time_s"] for event in train_events(self.events, "committed")]

    def save_period_s(self) -> float:
        """From one commit to the next, where no restart lies between."""
        launches_s = [event["time_s"] for event in train_events(self.events, "launched")]
        pairs = itertools.pairwise(self.commit_times_s())
        gaps_s = [b - a for a, b in pairs if not any(a < each < b for each in launches_s)]
        return statistics.median(gaps_s) if gaps_s else SAVE_EVERY_S

    def kill_after_commit(self, job: Job, phase: float, rank: int) -> bool:
        """False if the run ends first."""
        commits = len(self.commit_times_s())
        job.wait_for("a commit", lambda: len(self.commit_times_s()) > commits or job.has_ended())

        kill_s = self.commit_times_s()[-1] + phase * self.save_period_s()
        started = train_events(self.events, "started")[-self.ranks :]
        if job.ends_within(kill_s - time.time()):
            return False

        try:
            os.kill(next(each["pid"] for each in started if each["rank"] == rank), signal.SIGKILL)
        except ProcessLookupError:
            return False
        return True

    def run_broken(self, steps: int, plan: Plan) -> tuple[Outcome, int]:
        """Also returns the number of kills."""
        os.sync()
        start_s = time.perf_counter()

        with start_job(self.command(steps, SAVE_EVERY_S), self.folder) as job:
            for kills in itertools.count():
                # On average, the next commit and the phase take a save's period together.
                wait_s = start_s + plan.due_s(kills) - SAVE_EVERY_S - time.perf_counter()
                if job.ends_within(wait_s) or not self.kill_after_commit(
                    job, plan.phase(kills), kills % self.ranks
                ):
                    break
            job.finish()
        return self.outcome(time.perf_counter() - start_s), kills

    def restart_s(self) -> float:
        """From the news of a kill until the next attempt has loaded its checkpoint."""
        exits = [each for each in train_events(self.events, "exited") if "attempt" in each]
        died_s = {each["attempt"]: each["time_s"] for each in reversed(exits)}
        resumes = train_events(self.events, "resumed")[1:]
        return float(statistics.median(x["time_s"] - died_s[x["attempt"] - 1] for x in resumes))


def check(training: Training, plan: Plan, unbroken: Outcome, broken: Outcome, kills: int) -> None:
    launches = len(train_events(training.events, "launched"))
    period_s = training.save_period_s()

    if kills < max(math.floor(broken.seconds / plan.every_s), 1) or launches != kills + 1:
        sys.exit(f"{kills} kills in {broken.seconds:.1f} s led to {launches} attempts")
    if not 0.9 < period_s / SAVE_EVERY_S < 1.15:
        sys.exit(f"checkpoints were committed every {period_s:.2f} s")
    if sum("save_s" in line for line in unbroken.lines[:-1]) > 0:
        sys.exit("the unbroken run saved before its end")
    if broken.result != unbroken.result:
        sys.exit("the run that was killed has other losses, batches or weights than the unbroken")


def compare(options: argparse.Namespace, folder: Path, ranks: int) -> Finding:
    plan = Plan(every_s=5, kills=1) if options.quick else Plan(every_s=10, kills=4)
    training = Training(options, folder, ranks)
    step_s = training.run_unbroken(TRIAL_STEPS).step_s()
    steps = round(SHARE_AT_LEAST * plan.kills * plan.every_s / step_s)

    unbroken = training.run_unbroken(steps)
    broken, kills = training.run_broken(steps, plan)
    check(training, plan, unbroken, broken, kills)

    redone = sum(each.get("discarded", 0) for each in train_events(training.events, "resumed"))
    return Finding(
        work=f"Goodput on {ranks} rank{'s' * (ranks > 1)}, with a kill every {plan.every_s:g} s "
        "and a checkpoint every second",
        peer="the unbroken run",
        ours=f"{broken.seconds:.1f} s",
        theirs=f"{unbroken.seconds:.1f} s",
        ratio=unbroken.seconds / broken.seconds,
        target=SHARE_AT_LEAST,
        is_share=True,
        detail=f"{kills} kills, a commit every {training.save_period_s():.2f} s, {redone} of "
        f"{steps} steps redone, a restart in {1000 * training.restart_s():.0f} ms; the median step "
        f"took {1000 * broken.step_s():.2f} ms against {1000 * unbroken.step_s():.2f} ms",
    )


def measure(options: argparse.Namespace) -> list[Finding]:
    """A second rank would need a second GPU."""
    with scratch(options) as folder:
        counts = [1, 2] if options.device == "cpu" else [1]
        return [compare(options, folder, ranks) for ranks in counts]

"""How `ptflow report` grows with a run's steps."""

import argparse
import json
import random
from pathlib import Path

from findings import Finding
from harness import TINY_SIZES, submit_command
from runs.jobs import Cost, run_job, scratch
from runs.scale import GROWTH, compare


def lengthen(metrics: Path, steps: int) -> None:
    """Repeats the first line of a real run, with other steps and losses."""
    with metrics.open() as file:
        record = json.loads(file.readline())
    del record["step"], record["loss"]
    rest = json.dumps(record, separators=(",", ":"))[1:]
    noise = random.Random(0)

    with metrics.open("w") as file:
        for step in range(1, steps + 1):
            loss = (1 + noise.random()) / step**0.3
            file.write(f'{{"step":{step},"loss":{loss:.9g},{rest}\n')


def report(program: Path, folder: Path, steps: int) -> Cost:
    lengthen(folder / "run" / "train" / "metrics.jsonl", steps)
    return run_job([str(program), "report", "run"], folder)


def measure(options: argparse.Namespace) -> list[Finding]:
    many = 10_000 if options.quick else 1_000_000
    few = many // GROWTH
    settings = TINY_SIZES | {"train.steps": 2, "train.schedule.warmup_steps": 0}

    with scratch(options) as folder:
        run_job(submit_command(options.ptflow, folder, settings), folder)
        small, large = (report(options.ptflow, folder, steps) for steps in (few, many))
        read_mb = (folder / "run" / "train" / "metrics.jsonl").stat().st_size / 1e6
        page_kb = (folder / "run" / "report.html").stat().st_size / 1e3

    work = f"A report of {many:,} steps, {read_mb:,.0f} MB into {page_kb:,.0f} kB"
    return [compare(work, f"{few:,}", small, large)]

"""What the parts share: ptflow's stages and its driver, the peer's loader, and taking times."""

import argparse
import json
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import webdataset

import harness
from findings import Finding

SHUFFLE_BUFFER = 1000


@dataclass(frozen=True)
class Trial:
    seconds: float
    bare_seconds: float


def run_driver(options: argparse.Namespace, name: str, source: Path, output: Path) -> Trial:
    """bench/data/driver/driver.h says what each trial leaves in the output folder."""
    driver = options.ptflow.with_name("ptflow-data-driver")
    if not driver.is_file():
        sys.exit(f"{driver} is missing; build it with scripts/test")

    answer = harness.run_or_exit(driver.name, [str(driver), name, str(source), str(output)])
    return Trial(*map(float, answer.split()))


def run_stage(options: argparse.Namespace, folder: Path, stage: dict[str, object]) -> Path:
    """Submits a recipe of one stage, with a store of its own, and returns the stage's output."""
    recipe = folder / "recipe.json"
    recipe.write_text(json.dumps({"version": 1, "name": "bench", "stages": {"data": stage}}))

    command = harness.submit_command(options.ptflow, folder, {}, recipe, until="data")
    harness.run_or_exit("ptflow", command)
    return folder / "run" / "data"


def training_tars(shards: Path) -> list[Path]:
    return sorted(shards.glob("trn-*.tar"))


def open_webdataset(shards: Path) -> Any:
    urls = [str(tar) for tar in training_tars(shards)]
    return webdataset.WebDataset(urls, shardshuffle=len(urls), empty_check=False)


def make_loaders(dataset: Any, cores: int) -> dict[str, Any]:
    """One for each count of workers that may be the best. They stay alive between epochs."""
    warnings.filterwarnings("ignore", message="This DataLoader will create")
    loaders = {"no workers": dataset}

    for workers in (cores, 2 * cores):
        loaders[f"{workers} workers"] = webdataset.WebLoader(
            dataset, batch_size=None, num_workers=workers, persistent_workers=True
        )
    return loaders


@contextmanager
def one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def fastest(ways: dict[str, Callable[[], object]]) -> str:
    """Each way first runs untimed, to start its workers and fill its caches."""
    for way in ways.values():
        way()
    return min(ways, key=lambda name: timed(ways[name]))


def rate_text(count: int, seconds: list[float], unit: str) -> str:
    rate = count / statistics.median(seconds)
    return (
        f"{rate / 1e6:.3g} M {unit}/s" if rate >= 1e6 else f"{float(f'{rate:.3g}'):,.0f} {unit}/s"
    )


def speed_up(ours: list[float], theirs: list[float]) -> float:
    return statistics.median(theirs) / statistics.median(ours)


def spread_text(ours: list[float], theirs: list[float]) -> str:
    ratios = [their / our for our, their in zip(ours, theirs, strict=True)]
    return f"Rounds gave {min(ratios):.3g}× to {max(ratios):.3g}×"


@dataclass
class Epochs:
    """The seconds of each round's epoch: in ptflow, in the peer, and for the bare work alone."""

    loader: str  # the peer's fastest
    ours: list[float] = field(default_factory=list)
    theirs: list[float] = field(default_factory=list)
    bare: list[float] = field(default_factory=list)


def time_epochs(
    rounds: int,
    run_ours: Callable[[], Trial],
    loaders: dict[str, Any],
    read_epoch: Callable[[Any], None],
) -> Epochs:
    ways: dict[str, Callable[[], object]] = {
        name: partial(read_epoch, loader) for name, loader in loaders.items()
    }
    epochs = Epochs(fastest(ways))

    for _ in range(rounds):
        trial = run_ours()
        epochs.ours.append(trial.seconds)
        epochs.bare.append(trial.bare_seconds)
        epochs.theirs.append(timed(ways[epochs.loader]))
    return epochs


@dataclass(frozen=True)
class Subject:
    work: str
    unit: str
    peer: str
    bare_work: str
    target: float

    def findings(self, epochs: Epochs, count: int, checked: str) -> list[Finding]:
        """Against the peer, and as a share of the bare work's rate."""

        def against(name: str, seconds: list[float], **rest: Any) -> Finding:
            ours, theirs = (rate_text(count, each, self.unit) for each in (epochs.ours, seconds))
            return Finding(self.work, name, ours, theirs, speed_up(epochs.ours, seconds), **rest)

        spread = spread_text(epochs.ours, epochs.theirs)
        detail = f"{spread}. The peer had {epochs.loader}. {checked}"
        return [
            against(self.peer, epochs.theirs, target=self.target, detail=detail),
            against(self.bare_work, epochs.bare, is_share=True),
        ]

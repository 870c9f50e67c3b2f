"""Time the saves and loads of a large state in ptflow, in DCP and on the bare disk, by turns."""

import argparse
import multiprocessing
import re
import shutil
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from findings import Finding
from harness import RECIPE, submit_command
from runs import disk
from runs.dcp_saves import time_dcp
from runs.jobs import NEVER, Job, Log, Record, scratch, spread, start_job, train_events
from runs.xc_task import read_gzipped_lines

Times = dict[str, list[float]]  # seconds, by what was done

PERIODIC_SAVES = 2
COPIES = 3
# The memory for the first copy is faulted in beside the steps before it. That takes up to 2 s where
# a virtual machine's host has taken the free pages back.
LEAST_SPACING_S = 3
COPIES_AT_MOST = 1.5
DISK_SHARE_AT_LEAST = 0.8


def make_data(folder: Path, label_count: int) -> None:
    """debtags with more labels. The classifier is dense, so unused ones weigh as much as any."""
    source = RECIPE.parent / "data" / "debtags"
    folder.mkdir(parents=True)

    for split in ("trn", "tst"):
        shutil.copy(source / f"{split}_X.txt.gz", folder)
        header, *rows = read_gzipped_lines(source / f"{split}_X_Y.txt.gz")
        row_count, own_count = map(int, header.split())
        lines = [f"{row_count} {max(label_count, own_count)}", *rows]
        (folder / f"{split}_X_Y.txt").write_text("\n".join(lines) + "\n")


class Trainer:
    """One long run on one rank. Each turn submits it again, and ends by stopping it."""

    def __init__(self, program: Path, folder: Path, label_count: int) -> None:
        self.program = program
        self.folder = folder
        self.events = Log(folder / "run" / "events.jsonl")
        self.metrics = Log(folder / "run" / "train" / "metrics.jsonl")
        self.checkpoints = folder / "run" / "train" / "checkpoints"
        self.step = 0  # of the newest checkpoint

        make_data(folder / "data", label_count)
        self.spacing_s = self.calibrate()

    def command(self, spacing_s: float) -> list[str]:
        """Saves go by the clock: a period of steps would end at any time after a resume."""
        settings: dict[str, object] = {
            "data": self.folder / "data",
            "train.ranks": 1,
            "train.steps": 1_000_000,
            "train.checkpoint.every_steps": NEVER,
            "train.checkpoint.every_minutes": spacing_s / 60,
            "train.checkpoint.keep": 1000,
        }
        return submit_command(self.program, self.folder, settings)

    def share(self) -> Path:
        return self.checkpoints / f"step-{self.step}" / "rank-0.safetensors"

    def next_saving_line(self) -> tuple[Record, float] | None:
        """The line of the next step that saved, and the Unix time by which writing had begun."""
        if not self.metrics.path.exists():
            return None

        lines = self.metrics.read()[self.step :]
        saving = [line for line in lines if "save_s" in line]
        if not saving:
            return None

        # Should the watcher come late, the steps that followed are taken off the file's time.
        status = self.metrics.path.stat()
        if status.st_size != len(self.metrics.text):
            return None
        later_s = sum(line["step_s"] for line in lines if line["step"] > saving[0]["step"])
        return saving[0], status.st_mtime - later_s

    def watch_save(self, job: Job) -> tuple[float, float]:
        """Returns the next save's stall, and the seconds from the stall's end to the commit."""
        line, start_s = job.wait_for("a line with save_s", self.next_saving_line)
        self.step = line["step"]

        commits = job.wait_for(
            f"the commit of step {self.step}",
            lambda: [e for e in train_events(self.events, "committed") if e["step"] == self.step],
        )
        return line["save_s"], commits[-1]["time_s"] - start_s

    def stop(self, job: Job) -> tuple[float, float]:
        job.launcher.terminate()
        times_s = self.watch_save(job)
        job.launcher.wait()
        return times_s

    def calibrate(self) -> float:
        """Leaves a first checkpoint, and returns how many seconds are sure to outlast a save."""
        with start_job(self.command(spacing_s=0), self.folder) as job:
            job.wait_for("two steps", lambda: len(self.metrics.read()) >= 2)
            _, save_s = self.stop(job)

        return max(3 * save_s, LEAST_SPACING_S)

    def load_s(self) -> float:
        attempt = train_events(self.events, "started")[-1]["attempt"]
        log = self.folder / "run" / "logs" / "train" / f"attempt-{attempt}" / "rank-0.log"
        found = re.search(r"loaded (\d+) bytes in ([\d.]+) s", log.read_text())

        if not found or int(found[1]) < 0.99 * self.share().stat().st_size:
            sys.exit(f"{log.read_text()}ptflow did not say that it loaded the whole checkpoint")
        return float(found[2])

    def take_turn(self) -> Times:
        disk.settle(self.checkpoints)
        with start_job(self.command(self.spacing_s), self.folder) as job:
            saves = [self.watch_save(job) for _ in range(PERIODIC_SAVES)]
            saves.append(self.stop(job))

        for folder in self.checkpoints.glob("step-*"):
            if folder != self.share().parent:
                shutil.rmtree(folder)
        disk.settle(self.checkpoints)

        stalls_s, saves_s = zip(*saves, strict=True)
        return {
            "first stall": [stalls_s[0]],
            "later stall": [*stalls_s[1:-1]],
            "save while training": [*saves_s[:-1]],
            "save": [saves_s[-1]],
            "load": [self.load_s()],
        }


def time_machine(data: memoryview, room: memoryview, folder: Path) -> Times:
    folder.mkdir()
    times = {"copy": [disk.time_copy(data, room) for _ in range(COPIES)]}

    for mode, flags in disk.supported_modes(folder).items():
        path = folder / mode
        disk.settle(folder)
        times[f"write, {mode}"] = [disk.seconds(partial(disk.write, path, data, flags))]
        disk.settle(folder)
        times[f"read, {mode}"] = [disk.seconds(partial(disk.read, path, room, flags))]

    shutil.rmtree(folder)
    return times


def time_dcp_afresh(share: Path, folder: Path, cores: int) -> Times:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(time_dcp, share, folder, cores).result()


def time_sides(
    program: Path, folder: Path, label_count: int, rounds: int, cores: int
) -> tuple[int, dict[str, Times]]:
    """Returns the state's size in bytes, and each side's times."""
    trainer = Trainer(program, folder, label_count)
    data, room = (disk.aligned_copy(trainer.share().read_bytes()) for _ in range(2))
    turns: dict[str, Callable[[], Times]] = {
        "machine": lambda: time_machine(data, room, folder / "bare"),
        "ptflow": trainer.take_turn,
        "DCP": lambda: time_dcp_afresh(trainer.share(), folder / "dcp", cores),
    }
    times: dict[str, Times] = {side: defaultdict(list) for side in turns}

    for _ in range(rounds):
        for side, take_turn in turns.items():
            disk.settle(folder)
            for name, times_s in take_turn().items():
                times[side][name] += times_s
    return len(data), times


def compare_stall(times: dict[str, Times], name: str) -> Finding:
    own_s, copy_s, peer_s = (
        statistics.median(each)
        for each in (times["ptflow"][name], times["machine"]["copy"], times["DCP"][name])
    )
    return Finding(
        work=f"A save's {name}",
        peer="one copy of the state",
        ours=f"{1000 * own_s:.0f} ms",
        theirs=f"{1000 * copy_s:.0f} ms",
        ratio=own_s / copy_s,
        target=COPIES_AT_MOST,
        is_ceiling=True,
        detail=f"{spread(times['ptflow'][name])}; DCP stalls for {peer_s / copy_s:.2f} copies",
    )


def compare_rate(size: int, times: dict[str, Times], name: str, bare_action: str) -> Finding:
    bare = {key: each for key, each in times["machine"].items() if key.startswith(bare_action)}
    best = min(bare, key=lambda key: statistics.median(bare[key]))
    own_s, disk_s = statistics.median(times["ptflow"][name]), statistics.median(bare[best])
    detail = f"{spread(times['ptflow'][name])}; the disk's best is to {best}"

    if name in times["DCP"]:
        detail += f"; DCP reaches {disk_s / statistics.median(times['DCP'][name]):.0%}"
    return Finding(
        work=f"{name.capitalize()}, {size / 1e6:.0f} MB",
        peer="the disk's rate",
        ours=f"{size / 1e6 / own_s:,.0f} MB/s",
        theirs=f"{size / 1e6 / disk_s:,.0f} MB/s",
        ratio=disk_s / own_s,
        target=DISK_SHARE_AT_LEAST,
        is_share=True,
        detail=detail,
    )


def measure(options: argparse.Namespace) -> list[Finding]:
    labels = 20_000 if options.quick else 500_000  # of 1 KiB of state each
    with scratch(options) as folder:
        size, times = time_sides(options.ptflow, folder, labels, options.rounds, options.cores)

    return [
        compare_stall(times, "first stall"),
        compare_stall(times, "later stall"),
        compare_rate(size, times, "save", "write"),
        compare_rate(size, times, "save while training", "write"),
        compare_rate(size, times, "load", "read"),
    ]

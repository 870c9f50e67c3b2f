"""Start a job, and watch it from outside through the files that it writes."""

import argparse
import json
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

POLL_S = 0.002
PATIENCE_S = 120
NEVER = 10**9  # as a count of steps

Record = dict[str, Any]
Found = TypeVar("Found")


class Log:
    """A file of JSON lines that may be missing yet, or grow, or be cut back by a restart."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = b""
        self.records: list[Record] = []

    def read(self) -> list[Record]:
        """Parses only what is new, since the watcher shares its cores with the job."""
        text = self.path.read_bytes() if self.path.exists() else b""
        text = text[: text.rfind(b"\n") + 1]
        if not text.startswith(self.text):
            self.text, self.records = b"", []

        self.records = [*self.records, *map(json.loads, text[len(self.text) :].splitlines())]
        self.text = text
        return self.records

    def read_latest_submit(self) -> list[Record]:
        """Of a run's events."""
        events = self.read()
        starts = [i for i, event in enumerate(events) if event["type"] == "submitted"]
        return events[max(starts, default=0) :]


@dataclass
class Job:
    launcher: "subprocess.Popen[bytes]"
    output: Path

    def has_ended(self) -> bool:
        return self.launcher.poll() is not None

    def ends_within(self, seconds: float) -> bool:
        """Sleeps meanwhile, where Popen.wait would poll."""
        if not self.has_ended():
            process = os.pidfd_open(self.launcher.pid)
            select.select([process], [], [], max(seconds, 0))
            os.close(process)
        return self.has_ended()

    def finish(self) -> None:
        """Waits for its end, and exits unless that is a success."""
        if status := self.launcher.wait():
            sys.exit(f"{self.output.read_text()[-4000:]}the job ended with status {status}")

    def wait_for(self, what: str, look: Callable[[], Found | None]) -> Found:
        """Returns the first answer that is neither None nor empty nor false."""
        deadline_s = time.monotonic() + PATIENCE_S

        while True:
            has_ended = self.has_ended()
            if found := look():
                return found
            if has_ended or time.monotonic() > deadline_s:
                sys.exit(f"{self.output.read_text()[-4000:]}waited in vain for {what}")
            time.sleep(POLL_S)


@contextmanager
def start_job(command: list[str], folder: Path) -> Iterator[Job]:
    """Runs in the folder. Launchers answer SIGTERM by ending their ranks, and leave after them."""
    output = folder / "launcher.log"
    with output.open("wb") as file:
        launcher = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=file, stderr=file
        )

    try:
        yield Job(launcher, output)
    finally:
        launcher.terminate()
        launcher.wait()


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int  # resident, in the largest of its processes

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.peak_bytes / 1e6:,.0f} MB"


def run_job(command: list[str], folder: Path) -> Cost:
    figures = folder / "cost.txt"
    meter = [sys.executable, "-I", "-S", str(Path(__file__).with_name("meter.py")), str(figures)]

    with start_job([*meter, *command], folder) as job:
        job.finish()
    seconds, peak_bytes = figures.read_text().split()
    return Cost(float(seconds), int(peak_bytes))


@contextmanager
def scratch(options: argparse.Namespace) -> Iterator[Path]:
    """Beside the program, since syncs are part of the work, and /tmp may be memory."""
    with tempfile.TemporaryDirectory(prefix="bench-", dir=options.ptflow.parent) as name:
        yield Path(name)


def new_folder(parent: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=parent))


def spread(times_s: list[float]) -> str:
    return f"{min(times_s):.3g} to {max(times_s):.3g} s in {len(times_s)}"


def train_events(events: Log, kind: str) -> list[Record]:
    """Of the latest submit: the train stage's events of one type, or its reports of one kind."""
    own = [event for event in events.read_latest_submit() if event.get("stage") == "train"]
    flat = [event | event["report"] if "report" in event else event for event in own]
    return [each for each in flat if each.get("kind", each["type"]) == kind]

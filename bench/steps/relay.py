"""Has several programs take turns on the same cores, a few steps at a time.

A shared machine's speed drifts within seconds, which is less than PyTorch takes to start. So all
sides stay alive, and all but one are stopped by a signal.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from steps.job import Plan, Turn
from steps.turns import Outcome, Side
from watches import descendants, peak_bytes

POLL_S = 0.02


@dataclass
class Runner:
    side: Side
    process: subprocess.Popen[bytes]
    output: Path
    errors: Path
    peak_bytes: int = 0

    def family(self) -> list[Path]:
        """As folders of /proc. It is empty once the program has ended, and its id is free."""
        own = Path("/proc") / str(self.process.pid)
        return [own, *descendants(own)] if self.process.poll() is None else []

    def send(self, number: signal.Signals) -> None:
        for each in self.family():
            with suppress(ProcessLookupError):
                os.kill(int(each.name), number)

    def steps_taken(self) -> int:
        with suppress(FileNotFoundError):
            return (self.side.log or self.output).read_bytes().count(b"\n")
        return 0

    def advance(self, steps: int | None) -> None:
        """Until it has taken so many, or has ended."""
        self.send(signal.SIGCONT)

        while (family := self.family()) and (steps is None or self.steps_taken() < steps):
            self.peak_bytes = max(self.peak_bytes, sum(map(peak_bytes, family)))
            time.sleep(POLL_S)

        self.send(signal.SIGSTOP)
        if status := self.process.returncode:
            sys.exit(f"{self.errors.read_text()}{self.side.name} ended with status {status}")

    def check_pause(self, untimed: int) -> None:
        """Steps that are about as short as the polling can run past their gap."""
        if self.steps_taken() >= untimed and self.family():
            print(f"    {self.side.name} was paused in a timed step", file=sys.stderr)

    def finish(self) -> Turn:
        self.advance(None)
        return self.side.read(Outcome(self.output.read_text(), self.peak_bytes))


@contextmanager
def started(side: Side) -> Iterator[Runner]:
    with tempfile.TemporaryDirectory(prefix="ptflow-bench-") as folder:
        output, errors = Path(folder) / "output", Path(folder) / "errors"
        with output.open("wb") as stdout, errors.open("wb") as stderr:
            process = subprocess.Popen(side.command, stdout=stdout, stderr=stderr)

        runner = Runner(side, process, output, errors)
        try:
            yield runner
        finally:
            runner.send(signal.SIGKILL)
            process.wait()


def relay(sides: list[Side], plan: Plan, between_laps: Callable[[], None]) -> list[Turn]:
    """A side is stopped within the gap after each of its spans, so no timed step holds a pause."""
    with ExitStack() as stack:
        runners = []
        for side in sides:
            runners.append(stack.enter_context(started(side)))
            runners[-1].advance(plan.before)

        os.sync()  # or the first laps would pay for what the sides wrote as they started
        for end in plan.span_ends():
            between_laps()
            for runner in runners:
                runner.check_pause(end - plan.length)
                runner.advance(end)
        return [runner.finish() for runner in runners]

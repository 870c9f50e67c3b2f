"""Check that TensorBoard's readers see a run's metrics.jsonl, validations and pictures, once each.

A small mae goes through kills, a resize, a stop, a damaged checkpoint and a torn event file, and
another diverges. Two TensorBoards watch from the start, one with each loader, and two more come
afterwards. This moves itself into a network namespace that has only loopback.
"""

import argparse
import contextlib
import json
import math
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

RECIPE = Path(__file__).resolve().parents[2] / "recipes/mae.json"
INSIDE = "CHECK_TENSORBOARD_INSIDE"
PATIENCE_S = 40
SAVE_STEPS = 100

SETTINGS = {
    "shapes.count": 64,
    "shapes.height": 16,
    "shapes.width": 16,
    "train.model.image_size": 16,
    "train.model.encoder": {"layers": 1, "width": 24},
    "train.model.decoder": {"layers": 1, "width": 16},
    "train.batch_size": 32,
    "train.steps": 900,
    "train.threads": 1,
    "train.max_restarts": 10,
    "train.pictures.every_steps": 30,
    "train.validation.every_steps": 200,
    "train.checkpoint": {"every_steps": SAVE_STEPS, "keep": 3},
}
DIVERGING = {
    "train.optimizer": {"default": {"type": "sgd", "lr": 1e5}},
    "train.schedule.warmup_steps": 100_000,
    "train.checkpoint.every_steps": 5,
    "train.pictures.every_steps": 0,
}

# For each tag, its steps in the order of reading, with the bytes of a float32 or of a PNG file.
View = dict[str, list[tuple[int, bytes]]]


def require(holds: bool, complaint: str) -> None:
    if not holds:
        sys.exit(f"check_tensorboard: {complaint}")


def await_true(condition: Callable[[], bool], pause_s: float) -> bool:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause_s)
    return True


def enter_own_network() -> None:
    if INSIDE not in os.environ:
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        command = ["unshare", *as_root, "--net", sys.executable, *sys.argv]
        os.execvpe("unshare", command, {**os.environ, INSIDE: "1", "no_proxy": "*"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def bits(value: float | str | None) -> bytes:
    return struct.pack("f", math.nan if value is None else float(value))


def read_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def expected_view(train: Path) -> View:
    view: View = defaultdict(list)
    for group, name in [("", "metrics.jsonl"), ("validation/", "validation.jsonl")]:
        for line in read_lines(train / name):
            for key, value in line.items():
                if key != "step" and not isinstance(value, str):
                    view[group + key].append((line["step"], bits(value)))

    pictures = {int(path.stem.removeprefix("step-")): path for path in train.glob("pictures/*.png")}
    for step in sorted(pictures):
        view["pictures/samples"].append((step, pictures[step].read_bytes()))
    return view


def loader_view(train: Path) -> View:
    """Every record of every file, as an exporter takes them."""
    view: View = defaultdict(list)
    for path in sorted(train.glob("*tfevents*")):
        for event in EventFileLoader(str(path)).Load():
            for value in event.summary.value:
                tensor = value.tensor
                content = tensor.string_val[2] if tensor.string_val else bits(tensor.float_val[0])
                view[value.tag].append((event.step, content))
    return view


def accumulator_view(accumulator: Any) -> View:
    tags = accumulator.Reload().Tags()
    view = {t: [(e.step, bits(e.value)) for e in accumulator.Scalars(t)] for t in tags["scalars"]}
    for tag in tags["images"]:
        view[tag] = [(event.step, event.encoded_image_string) for event in accumulator.Images(tag)]
    return view


def new_accumulator(train: Path) -> Any:
    return EventAccumulator(str(train), size_guidance={"scalars": 0, "images": 0})


class Server:
    def __init__(self, name: str, port: int) -> None:
        self.name = name
        self.port = port

    def get(self, route: str, **query: str) -> bytes:
        url = f"http://127.0.0.1:{self.port}/data/plugin/{route}?{urllib.parse.urlencode(query)}"
        with urllib.request.urlopen(url) as reply:
            return bytes(reply.read())

    def ask(self, route: str, **query: str) -> Any:
        return json.loads(self.get(route, **query))

    def last_step(self, run: str) -> int:
        with contextlib.suppress(OSError, IndexError):
            return int(self.ask("scalars/scalars", run=run, tag="loss")[-1][1])
        return 0

    def view(self, run: str) -> View:
        view: View = defaultdict(list)
        with contextlib.suppress(OSError):
            for tag in self.ask("scalars/tags").get(run, {}):
                for _, step, value in self.ask("scalars/scalars", run=run, tag=tag):
                    view[tag].append((step, bits(value)))
            for tag in self.ask("images/tags").get(run, {}):
                for image in self.ask("images/images", run=run, tag=tag):
                    query = dict(urllib.parse.parse_qsl(image["query"]))
                    view[tag].append((image["step"], self.get("images/individualImage", **query)))
        return view


@contextlib.contextmanager
def serving(runs: Path, loader: str) -> Iterator[Server]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    options = {
        "logdir": runs,
        "host": "127.0.0.1",
        "port": port,
        "load_fast": "true" if loader == "Rust" else "false",
        "reload_interval": 1,
        "samples_per_plugin": "scalars=100000,images=1000",
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    command = [sys.executable, "-m", "tensorboard.main", *flags]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield Server(f"TensorBoard with the {loader} loader", port)
        finally:
            process.terminate()


class Run:
    def __init__(self, ptflow: Path, folder: Path, settings: dict[str, Any]) -> None:
        self.ptflow = ptflow
        self.folder = folder
        self.train = folder / "train"
        self.name = f"{folder.name}/train"
        self.settings = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
        self.start()

    def start(self) -> None:
        command = [str(self.ptflow), "submit", str(RECIPE), "--run", str(self.folder)]
        options = ["--launcher", "local", "--device", "cpu", "--until", "train", *self.settings]
        self.submit = subprocess.Popen([*command, *options])

    def finish(self, status: int) -> None:
        require(self.submit.wait() == status, f"submit ended with {self.submit.returncode}")

    def tell(self, command: str, *arguments: str) -> bytes:
        return subprocess.check_output([self.ptflow, command, self.folder, *arguments])

    def step(self) -> int:
        path = self.train / "metrics.jsonl"
        return path.read_bytes().count(b"\n") if path.exists() else 0

    def await_step(self, step: int) -> None:
        require(await_true(lambda: self.step() >= step, 0.005), f"step {step} never came")

    def first_rank(self) -> int:
        return int(json.loads(self.tell("status", "--json"))["stages"]["train"]["ranks"][0]["pid"])


def kill_in_view(run: Run, servers: list[Server], accumulator: Any, saved_step: int) -> None:
    """Kills rank 0 once all who watch have seen steps that the kill undoes."""
    run.await_step(saved_step)
    rank = run.first_rank()
    run.await_step(saved_step + SAVE_STEPS // 2)
    os.kill(rank, signal.SIGSTOP)
    try:
        seen = await_true(lambda: all(s.last_step(run.name) > saved_step for s in servers), 0.3)
        require(seen, f"no step after {saved_step} was shown")
        accumulator.Reload()
    finally:
        os.kill(rank, signal.SIGKILL)
    run.await_step(saved_step + SAVE_STEPS)


def damage(run: Run) -> None:
    """Spoils the newest checkpoint, and tears the last event."""
    (run.train / f"checkpoints/step-{run.step()}/manifest.json").write_text("{}")
    events = max(run.train.glob("*tfevents*"))
    os.truncate(events, events.stat().st_size - 7)


def break_repeatedly(run: Run, servers: list[Server], accumulator: Any) -> None:
    kill_in_view(run, servers, accumulator, 100)
    run.tell("resize", "2")
    run.await_step(300)
    kill_in_view(run, servers, accumulator, 400)

    run.await_step(530)
    run.submit.terminate()
    run.finish(75)
    compare(run, servers, accumulator)

    damage(run)
    require(loader_view(run.train)["loss"] != [], "a torn record hides the others")
    run.start()
    run.await_step(700)
    run.submit.kill()
    run.finish(-signal.SIGKILL)

    run.start()
    run.finish(0)


def differences(expected: View, actual: View) -> list[str]:
    return sorted(tag for tag in {*expected, *actual} if expected.get(tag) != actual.get(tag))


def compare_server(run: Run, server: Server, expected: View) -> None:
    if not await_true(lambda: not differences(expected, server.view(run.name)), 0.5):
        require(False, f"{server.name} differs in {differences(expected, server.view(run.name))}")


def compare(run: Run, servers: list[Server], watching_accumulator: Any) -> None:
    expected = expected_view(run.train)
    views = {
        "EventFileLoader": loader_view(run.train),
        "a new EventAccumulator": accumulator_view(new_accumulator(run.train)),
        "the watching EventAccumulator": accumulator_view(watching_accumulator),
    }

    require([s for s, _ in expected["loss"]] == [*range(1, run.step() + 1)], "steps are missing")
    for name, view in views.items():
        require(not differences(expected, view), f"{name} differs in {differences(expected, view)}")
    for server in servers:
        compare_server(run, server, expected)

    values = sum(len(series) for series in expected.values())
    files = len([*run.train.glob("*tfevents*")])
    print(f"check_tensorboard: {run.name}: all see {values} values in {files} files", flush=True)


def check(ptflow: Path, runs: Path, stack: contextlib.ExitStack) -> None:
    def start_servers() -> list[Server]:
        return [stack.enter_context(serving(runs, loader)) for loader in ("Rust", "Python")]

    def start_run(name: str, settings: dict[str, Any]) -> Run:
        run = Run(ptflow, runs / name, settings)
        stack.callback(lambda: run.submit.kill())
        return run

    servers = start_servers()
    broken = start_run("broken", SETTINGS)
    accumulator = new_accumulator(broken.train)
    break_repeatedly(broken, servers, accumulator)

    diverging = start_run("diverging", SETTINGS | DIVERGING)
    diverging.finish(1)
    require("skipped" in expected_view(diverging.train), "no step was undone")

    servers += start_servers()
    compare(broken, servers, accumulator)
    compare(diverging, servers, new_accumulator(diverging.train))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptflow", type=Path, help="the executable, such as build/ptflow")
    ptflow = parser.parse_args().ptflow.resolve()

    enter_own_network()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        os.environ["PTFLOW_STORE"] = f"{folder}/store"
        check(ptflow, Path(folder) / "runs", stack)


if __name__ == "__main__":
    main()

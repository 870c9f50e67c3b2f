"""What every benchmark needs: its common options, its cores, and a way to submit the recipe."""

import argparse
import ctypes
import os
import platform
import subprocess
import sys
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
RECIPE = ROOT / "recipes" / "xc_bert.json"

# Sizes at which the recipe runs even on the host module, which takes CUDA's threads one by one.
TINY_SIZES: dict[str, object] = {
    "train.batch_size": 8,
    "train.model.encoder.width": 8,
    "train.model.encoder.layers": 1,
}


def existing_program(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is missing; build it with scripts/demo")
    return Path(text).resolve()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    program = str(ROOT / "build" / "ptflow")
    parser.add_argument("--ptflow", type=existing_program, default=program, help="program")
    parser.add_argument("--cores", type=positive, default=2, help="cores that all sides run on")
    return parser


def submit_command(
    program: Path,
    folder: Path,
    settings: dict[str, object],
    recipe: Path = RECIPE,
    device: str = "cpu",
    until: str = "train",
) -> list[str]:
    """Trains in folder/run. The store is the folder's own, so that nothing is cached."""
    command = ["env", f"PTFLOW_STORE={folder / 'store'}", str(program), "submit", str(recipe)]
    command += ["--run", str(folder / "run"), "--device", device, "--until", until]
    for key, value in settings.items():
        command += ["--set", f"{key}={value}"]
    return command


def run_or_exit(name: str, command: list[str]) -> str:
    """Returns the command's standard output. Its standard error shows only if it fails."""
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{result.stderr}{name} ended with status {result.returncode}")
    return result.stdout


def prepare_process(core_count: int) -> None:
    """Pins this process, and so ptflow too, and gives PyTorch every advantage on those cores."""
    cores = sorted(os.sched_getaffinity(0))[:core_count]
    os.sched_setaffinity(0, cores)
    torch.set_num_threads(len(cores))
    torch.set_flush_denormal(True)

    # glibc would hand large tensors back to the kernel, and fault them in again at every step.
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 1 << 30)
    libc.mallopt(mmap_max, 0)


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.machine()
    return f"{processor}, {torch.get_num_threads()} cores; PyTorch {torch.__version__}"

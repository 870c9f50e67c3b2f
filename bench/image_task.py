"""Fashion-MNIST as a task for both sides: a ptflow recipe, and PyTorch with the same settings."""

import argparse
import gzip
import json
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from harness import make_parser, positive, run_or_exit, submit_command

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
SIDE = 28
IDX_HEADER_BYTES = 16
TOLERANCE = 0.05


@dataclass
class Images:
    """Both are [count, 1, 28, 28], normalised by the training images' mean and deviation."""

    train: Tensor
    validation: Tensor


@dataclass
class Run:
    folder: Path
    train: dict[str, Any]  # the train stage's options, with all defaults
    steps: int
    training_s: float
    metrics: dict[str, float]  # the evaluate stage's


def make_image_parser(description: str | None, steps: int) -> argparse.ArgumentParser:
    parser = make_parser(description)
    parser.add_argument(
        "--data", type=Path, default=FASHION_MNIST, help="Debian's dataset-fashion-mnist"
    )
    parser.add_argument("--steps", type=positive, default=steps, help="steps on each side")
    parser.add_argument("--seed", type=int, default=42, help="for both sides")
    return parser


def read_idx(path: Path) -> Tensor:
    pixels = bytearray(gzip.decompress(path.read_bytes())[IDX_HEADER_BYTES:])
    return torch.frombuffer(pixels, dtype=torch.uint8).view(-1, 1, SIDE, SIDE) / 255


def load_fashion_mnist(folder: Path = FASHION_MNIST) -> Images:
    train = read_idx(folder / "train-images-idx3-ubyte.gz")
    validation = read_idx(folder / "t10k-images-idx3-ubyte.gz")
    deviation, mean = torch.std_mean(train, correction=0)
    return Images((train - mean) / deviation, (validation - mean) / deviation)


def train_ptflow(program: Path, folder: Path, recipe: Path, settings: dict[str, object]) -> Run:
    """Runs the whole recipe on PyTorch's count of threads. Settings that are no text go as JSON."""
    threads = torch.get_num_threads()
    words: dict[str, object] = {"train.threads": threads, "evaluate.threads": threads}
    for key, value in settings.items():
        words[key] = value if isinstance(value, str | Path) else json.dumps(value)
    run_or_exit("ptflow", submit_command(program, folder, words, recipe, until="evaluate"))

    run = folder / "run"
    lines = (run / "train" / "metrics.jsonl").read_text().splitlines()
    return Run(
        folder=run,
        train=json.loads((run / "recipe.json").read_text())["stages"]["train"],
        steps=len(lines),
        training_s=sum(json.loads(line)["step_s"] for line in lines),
        metrics=json.loads((run / "evaluate" / "metrics.json").read_text()),
    )


def rate_factor(run: Run, done: int) -> float:
    """Of a cosine schedule, whose warm-up is given in steps."""
    schedule = run.train["schedule"]
    warmup = int(schedule["warmup_steps"])
    assert schedule["type"] == "cosine" and schedule["warmup_epochs"] == 0, schedule

    if done < warmup:
        start = float(schedule["warmup_from"])
        return start + (1 - start) * done / warmup

    floor = float(schedule["floor"])
    progress = (done - warmup) / max(run.steps - warmup, 1)
    return floor + (1 - floor) * (1 + math.cos(math.pi * progress)) / 2


def make_optimizer(model: nn.Module, run: Run) -> torch.optim.Optimizer:
    """The recipe's default AdamW. Vectors have no decay."""
    adamw = run.train["optimizer"]["default"]
    trained = [each for each in model.parameters() if each.requires_grad]
    groups = [
        {"params": [each for each in trained if each.ndim > 1]},
        {"params": [each for each in trained if each.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(
        groups,
        lr=adamw["lr"],
        betas=(adamw["beta1"], adamw["beta2"]),
        eps=adamw["epsilon"],
        weight_decay=adamw["weight_decay"],
        fused=True,
    )


def batches(images: Tensor, batch_size: int) -> Iterator[Tensor]:
    """Epoch after epoch, each in a new order and with its short last batch."""
    while True:
        for samples in torch.randperm(len(images)).split(batch_size):
            yield images[samples]


def train_pytorch(
    model: nn.Module, loss_of: Callable[[Tensor], Tensor], images: Tensor, run: Run
) -> float:
    """Trains as the run did, with PyTorch's own random numbers. Returns the seconds taken."""
    optimizer = make_optimizer(model, run)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: rate_factor(run, done))
    source = batches(images, run.train["batch_size"])
    start = time.perf_counter()

    model.train()
    for _ in range(run.steps):
        optimizer.zero_grad()
        loss_of(next(source)).backward()
        if run.train["clip_norm"] > 0:
            nn.utils.clip_grad_norm_(model.parameters(), run.train["clip_norm"])
        optimizer.step()
        schedule.step()

    model.eval()
    return time.perf_counter() - start


def compare(run: Run, pytorch_loss: float, pytorch_s: float) -> bool:
    """Prints both sides, and says whether their validation losses are within the tolerance."""
    difference = run.metrics["loss"] / pytorch_loss - 1

    print(f"{run.steps} steps of {run.train['batch_size']} images")
    print(f"ptflow   validation loss {run.metrics['loss']:.5f}, trained in {run.training_s:.1f} s")
    print(f"PyTorch  validation loss {pytorch_loss:.5f}, trained in {pytorch_s:.1f} s")
    print(f"ptflow's loss differs by {difference:+.1%}; the tolerance is {TOLERANCE:.0%}")
    return abs(difference) <= TOLERANCE

"""One shuffled epoch of small samples, against WebDataset on the same tar files."""

import argparse
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from data import common
from findings import Finding

SAMPLES = 120_000
SIDE = 16
BATCH_SIZE = 1024  # as in driver/samples.c
READ_BYTES = 1 << 18
SUBJECT = common.Subject(
    work="shuffled small samples from shards",
    unit="samples",
    peer="WebDataset",
    bare_work="reading the tars in order",
    target=30,
)

# Samples end to end, and their sizes: the cheapest form to pass from a worker.
Batch = tuple[bytes, bytes]


def make_shards(options: argparse.Namespace, folder: Path) -> Path:
    """Each sample is a member of a tar, and no two are equal."""
    count = SAMPLES // 16 if options.quick else SAMPLES
    pixels = np.random.default_rng(0).integers(0, 256, (count, SIDE, SIDE), np.uint8)
    np.save(folder / "samples.npy", pixels)

    stage = {"type": "pack_images", "data": str(folder / "samples.npy"), "val": 0}
    return common.run_stage(options, folder, stage)


def take_files(samples: Iterable[dict[str, Any]]) -> Iterator[bytes]:
    return (sample["npy"] for sample in samples)


def join(files: list[bytes]) -> Batch:
    return b"".join(files), np.array([len(file) for file in files], np.uint32).tobytes()


def read_tars(shards: Path) -> None:
    block = bytearray(READ_BYTES)
    for tar in common.training_tars(shards):
        with tar.open("rb", buffering=0) as file:
            while file.readinto(block):
                pass


def split(values: bytes, sizes: bytes) -> list[bytes]:
    ends = accumulate(np.frombuffer(sizes, np.uint32).tolist(), initial=0)
    return [values[start:end] for start, end in pairwise(ends)]


def check_samples(batches: list[Batch], folder: Path) -> int:
    ours = split((folder / "values").read_bytes(), (folder / "sizes").read_bytes())
    theirs = [sample for batch in batches for sample in split(*batch)]

    if sorted(ours) != sorted(theirs) or len(set(ours)) != len(ours):
        sys.exit("ptflow and WebDataset did not give the same samples, each once")

    # In a shuffled order, a row has no more to do with the next than chance has it.
    stored = np.load(folder / "samples.npy")
    rows = {pixels.tobytes(): row for row, pixels in enumerate(stored)}
    order = np.array([rows[sample[-SIDE * SIDE :]] for sample in ours])
    if len(ours) != len(stored) or np.mean(np.abs(np.diff(order)) == 1) > 0.01:
        sys.exit("ptflow's epoch is short, or not shuffled")
    return len(ours)


def compare(options: argparse.Namespace, folder: Path) -> list[Finding]:
    shards = make_shards(options, folder)
    dataset = common.open_webdataset(shards).compose(take_files).shuffle(common.SHUFFLE_BUFFER)
    loaders = common.make_loaders(dataset.batched(BATCH_SIZE, collation_fn=join), options.cores)
    batches: list[Batch] = []

    def read_epoch(loader: Any) -> None:
        batches[:] = loader

    def run_ours() -> common.Trial:
        seconds = common.run_driver(options, "samples", shards, folder).seconds
        return common.Trial(seconds, common.timed(partial(read_tars, shards)))

    epochs = common.time_epochs(options.rounds, run_ours, loaders, read_epoch)
    count = check_samples(batches, folder)
    return SUBJECT.findings(epochs, count, f"All {count:,} are equal.")


def measure(options: argparse.Namespace) -> list[Finding]:
    with tempfile.TemporaryDirectory() as name:
        return compare(options, Path(name))

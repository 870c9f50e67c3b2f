"""JPEGs from shards to normalised random crops of 224 x 224, against WebDataset with Pillow."""

import argparse
import io
import json
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from data import common, photos
from findings import Finding

PICTURES = 1024
LEAST_SHARDS = 8
# As in driver/pictures.c.
BATCH_SIZE = 32
SIDE = 224
PATCH = 16
# Of 255, over a picture. Boxes that lie one pixel apart differ by several times as much.
MOST_MEAN_LEVELS = 0.5
SUBJECT = common.Subject(
    work="JPEG decode, crop and normalise to 224",
    unit="images",
    peer="WebDataset with Pillow",
    bare_work="decoding the same crops alone",
    target=2,
)

Box = list[float]  # top, left, height and width


def make_shards(options: argparse.Namespace, folder: Path) -> Path:
    count = 2 * BATCH_SIZE if options.quick else PICTURES
    (folder / "photos").mkdir()
    photos.write_photos(folder / "photos", count)

    # WebDataset gives each worker whole shards, so fewer would leave some idle.
    shards = max(LEAST_SHARDS, 2 * options.cores)
    stage = {"type": "pack_images", "data": str(folder / "photos"), "val": 0}
    return common.run_stage(options, folder, stage | {"shard_samples": max(count // shards, 1)})


def crop(file: bytes, box: Box) -> Any:
    """Decodes at the smallest scale that leaves nothing to be enlarged, as ptflow does."""
    top, left, height, width = box
    image = Image.open(io.BytesIO(file))
    room = min(height, width) / SIDE
    divisor = max(each for each in (1, 2, 4, 8) if each == 1 or each <= room)

    if divisor > 1:
        image.draft("RGB", (image.width // divisor, image.height // divisor))
    corners = [each / divisor for each in (left, top, left + width, top + height)]
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, corners))


def crop_all(boxes: list[Box], samples: Iterable[dict[str, Any]]) -> Iterator[tuple[int, Any]]:
    for sample in samples:
        number = int(sample["__key__"])
        yield number, crop(sample["jpg"], boxes[number])


def stack(crops: list[tuple[int, Any]]) -> tuple[list[int], Any]:
    """Bytes go from a worker to the main process, being a quarter of the floats' size."""
    pixels = torch.empty((len(crops), SIDE, SIDE, 3), dtype=torch.uint8)
    if torch.utils.data.get_worker_info() is not None:
        pixels.set_(torch.UntypedStorage._new_shared(pixels.numel()), 0, pixels.shape)

    np.stack([each for _, each in crops], out=pixels.numpy())
    return [number for number, _ in crops], pixels


class Normaliser:
    """Reuses its memory, and takes a picture at a time, by whole rows, so that loops are long."""

    def __init__(self, shards: Path) -> None:
        attributes = json.loads((shards / "shards.json").read_text())["attributes"]
        mean, deviation = (np.tile(attributes[name], SIDE) for name in ("mean", "deviation"))
        self.scale = (1 / 255 / deviation).astype(np.float32)
        self.shift = (mean / deviation).astype(np.float32)
        self.batch: Any = np.empty((BATCH_SIZE, SIDE, SIDE * 3), np.float32)

    def __call__(self, pixels: Any) -> Any:
        for picture, out in zip(pixels.numpy(), self.batch, strict=False):
            np.copyto(out, picture.reshape(SIDE, SIDE * 3))
            out *= self.scale
            out -= self.shift
        return self.batch[: len(pixels)]


def read_epoch(normalise: Normaliser, loader: Any) -> None:
    for _, pixels in loader:
        normalise(pixels)


def check_pixels(loader: Any, normalise: Normaliser, count: int, folder: Path) -> float:
    """Returns the largest mean difference of a picture in ptflow's last batch, in levels."""
    side = SIDE // PATCH
    patches = np.fromfile(folder / "patches", np.float32).reshape(-1, side, side, PATCH, PATCH * 3)
    pictures = patches.swapaxes(2, 3).reshape(-1, SIDE, SIDE * 3)
    ours = dict(zip(np.fromfile(folder / "samples", np.int64).tolist(), pictures, strict=True))
    seen, differences = [], []

    for numbers, pixels in loader:
        seen += numbers
        for number, theirs in zip(numbers, normalise(pixels), strict=True):
            if number in ours:
                differences.append(np.mean(np.abs(ours[number] - theirs) / normalise.scale))

    if sorted(seen) != list(range(count)):
        sys.exit("WebDataset did not give each picture once")
    if not np.max(differences) <= MOST_MEAN_LEVELS:
        sys.exit(f"a crop differs from Pillow's by {np.max(differences):.2f} levels on average")
    return float(np.max(differences))


def compare(options: argparse.Namespace, folder: Path) -> list[Finding]:
    shards = make_shards(options, folder)
    common.run_driver(options, "pictures", shards, folder)
    boxes = np.fromfile(folder / "boxes", np.float64).reshape(-1, 4).tolist()

    dataset = common.open_webdataset(shards).shuffle(common.SHUFFLE_BUFFER)
    dataset = dataset.compose(partial(crop_all, boxes)).batched(BATCH_SIZE, collation_fn=stack)
    loaders = common.make_loaders(dataset, options.cores)
    normalise = Normaliser(shards)
    run_ours = partial(common.run_driver, options, "pictures", shards, folder)
    epochs = common.time_epochs(options.rounds, run_ours, loaders, partial(read_epoch, normalise))

    levels = check_pixels(loaders[epochs.loader], normalise, len(boxes), folder)
    kilobytes = np.mean([file.stat().st_size for file in (folder / "photos").iterdir()]) / 1000
    checked = (
        f"Files average {kilobytes:.0f} kB, and no checked crop differs by more than "
        f"{levels:.2f} of 255 levels on average."
    )
    return SUBJECT.findings(epochs, len(boxes), checked)


def measure(options: argparse.Namespace) -> list[Finding]:
    with tempfile.TemporaryDirectory() as name:
        return compare(options, Path(name))

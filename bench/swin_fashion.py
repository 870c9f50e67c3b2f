"""Train a small swin on Fashion-MNIST with ptflow and PyTorch, and compare validation losses.

Both start from the weights that ptflow draws, since the start alone moves this loss by more than
the tolerance. Each has its own order of images. PyTorch also evaluates ptflow's trained weights.
Exits 1 if the sides differ by more than 5%, or the two evaluations of one model by 0.1%.
"""

import math
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from harness import ROOT, describe_machine, prepare_process
from image_task import (
    SIDE,
    Run,
    compare,
    load_fashion_mnist,
    make_image_parser,
    train_ptflow,
    train_pytorch,
)
from swin_peer import Shape, Swin

RECIPE = ROOT / "recipes" / "swin.json"
SHAPE = Shape((SIDE, SIDE, 1), 7, (2, 2), 4, 48, 2, 192, "cosine")


def squared_error(model: Swin, images: Tensor) -> Tensor:
    images = images.permute(0, 2, 3, 1)
    return nn.functional.mse_loss(model(images), images)


def validate(model: Swin, images: Tensor) -> float:
    with torch.no_grad():
        total = sum(squared_error(model, batch).item() * len(batch) for batch in images.split(250))
    return float(total / len(images))


def load_export(run: Run) -> Swin:
    model = Swin(SHAPE)
    model.load_state_dict(load_file(run.folder / "train" / "model" / "model.safetensors"))
    return model


def check_export(run: Run, images: Tensor) -> bool:
    loss = validate(load_export(run), images)

    print(f"ptflow's weights have a validation loss of {loss:.6f} in PyTorch", end=", ")
    print(f"and {run.metrics['loss']:.6f} in ptflow")
    return math.isclose(loss, run.metrics["loss"], rel_tol=1e-3)


def main() -> None:
    parser = make_image_parser(__doc__, steps=1500)
    arguments = parser.parse_args()
    prepare_process(arguments.cores)
    print(describe_machine())

    images = load_fashion_mnist(arguments.data)
    settings = {
        "data": arguments.data,
        "train.model": SHAPE.options(),
        "train.batch_size": 32,
        "train.steps": arguments.steps,
        "train.seed": arguments.seed,
        "train.validation": None,
    }

    with tempfile.TemporaryDirectory() as folder:
        untrained = settings | {"train.steps": 1, "train.optimizer.default.lr": 0}
        model = load_export(train_ptflow(arguments.ptflow, Path(folder), RECIPE, untrained))
        run = train_ptflow(arguments.ptflow, Path(folder), RECIPE, settings)
        export_matches = check_export(run, images.validation)

    torch.manual_seed(arguments.seed)
    seconds = train_pytorch(model, lambda batch: squared_error(model, batch), images.train, run)
    losses_match = compare(run, validate(model, images.validation), seconds)
    sys.exit(0 if export_matches and losses_match else 1)


if __name__ == "__main__":
    main()

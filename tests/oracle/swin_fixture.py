"""Write tests/fixtures/swin/: small Swins' losses, gradients and weights, as PyTorch has them.

The model is bench/swin_peer.py, whose attention is torchvision's. The arithmetic is float64, so
that the fixture's own rounding is no part of a test's error.
"""

import json
import math
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "bench"))

from swin_peer import Shape, Swin  # noqa: E402

STEPS = 3
SAMPLES = 5
ADAMW = {"type": "adamw", "lr": 0.003, "epsilon": 1e-4, "weight_decay": 0.5}

# Each with the lead of its targets. An odd count of layers ends unshifted, an even one shifted.
CASES = {
    "scaled_masked": (Shape((12, 16, 2), 2, (3, 4), 3, 12, 3, 10), 0),
    "cosine_periodic_width": (
        Shape((8, 18, 3), 2, (2, 3), 2, 10, 2, 7, "cosine", (False, True)),
        2,
    ),
    "scaled_periodic": (Shape((8, 8, 5), 1, (4, 4), 2, 6, 2, 9, "scaled", (True, True)), 1),
    "cosine_whole_grid": (Shape((9, 15, 1), 3, (7, 7), 2, 9, 3, 5, "cosine"), 0),
    "scaled_whole_height": (Shape((4, 12, 1), 1, (4, 4), 2, 6, 1, 5), 0),
}


def draw_weights(model, width):
    """Training starts the branches' gains at 0, which would hide all that a block computes."""
    for name, value in model.named_parameters():
        mean = 1.0 if "norm" in name and name.endswith("weight") else 0.0
        value.data = mean + 0.3 * torch.randn(value.shape)
        if name.endswith("logit_scale"):
            value.data += math.log(5)
        if name.endswith("qkv.bias"):
            value.data[width : 2 * width] = 0

    # Past the clamp. Not in a shifted block, where torchvision's mask of -100 would then leak.
    if model.blocks[0].attn.logit_scale is not None:
        model.blocks[0].attn.logit_scale.data[0] = 5


def make_optimizer(model):
    groups = [
        {"params": [p for p in model.parameters() if p.ndim == 2]},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(
        groups, lr=ADAMW["lr"], eps=ADAMW["epsilon"], weight_decay=ADAMW["weight_decay"]
    )


def snapshot(tensors):
    return {f"model:{name}": value.detach().float().clone() for name, value in tensors}


def train(shape, lead):
    """Returns the case, and the tensors of each file."""
    torch.manual_seed(1)
    model = Swin(shape)
    draw_weights(model, shape.width)
    images = torch.randn(SAMPLES + lead, *shape.image)
    files = {"images": {"images": images}, "initial": snapshot(model.named_parameters())}

    model.double()
    optimizer = make_optimizer(model)
    inputs, targets = images[:SAMPLES].double(), images[lead:].double()
    losses, absolute_errors = [], []

    for step in range(STEPS):
        model.zero_grad()
        outputs = model(inputs)
        loss = nn.functional.mse_loss(outputs, targets)
        loss.backward()

        losses.append(loss.item())
        absolute_errors.append(nn.functional.l1_loss(outputs, targets).item())
        if step == 0:
            files["gradients"] = snapshot((name, p.grad) for name, p in model.named_parameters())
        optimizer.step()

    files["final"] = snapshot(model.named_parameters())
    case = {
        "model": shape.options() | {"target_lead": lead},
        "optimizer": {"default": ADAMW},
        "schedule": {"type": "constant"},
        "losses": losses,
        "figures": {"l1": absolute_errors},
    }
    return case, files


def main():
    for name, (shape, lead) in CASES.items():
        case, files = train(shape, lead)
        lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in case.items()]
        folder = ROOT / "tests" / "fixtures" / "swin" / name

        folder.mkdir(parents=True, exist_ok=True)
        (folder / "case.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
        for file, tensors in files.items():
            save_file(tensors, folder / f"{file}.safetensors")


if __name__ == "__main__":
    main()

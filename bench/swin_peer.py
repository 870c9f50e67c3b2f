"""ptflow's swin in PyTorch, on torchvision's window attention. It loads ptflow's exported weights.

Images are [batch, height, width, channels], already normalised.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torchvision.models.swin_transformer import shifted_window_attention
from torchvision.ops import MLP


@dataclass(frozen=True)
class Shape:
    image: tuple[int, int, int]
    patch_size: int
    window: tuple[int, int]
    layers: int
    width: int
    heads: int
    inner_width: int
    attention: str = "scaled"
    periodic: tuple[bool, bool] = (False, False)

    def grid(self) -> tuple[int, int]:
        return self.image[0] // self.patch_size, self.image[1] // self.patch_size

    def options(self) -> dict[str, object]:
        """The same, as a recipe's model."""
        return {
            "type": "swin",
            "patch_size": self.patch_size,
            "window_height": self.window[0],
            "window_width": self.window[1],
            "encoder": {
                "layers": self.layers,
                "width": self.width,
                "heads": self.heads,
                "inner_width": self.inner_width,
            },
            "attention": self.attention,
            "periodic": {"height": self.periodic[0], "width": self.periodic[1]},
        }


class Attention(nn.Module):  # type: ignore[misc]
    def __init__(self, shape: Shape, shifted: bool) -> None:
        super().__init__()
        self.heads = shape.heads
        self.window = [min(sizes) for sizes in zip(shape.window, shape.grid(), strict=True)]
        self.qkv = nn.Linear(shape.width, 3 * shape.width)
        self.proj = nn.Linear(shape.width, shape.width)
        self.logit_scale = None
        if shape.attention == "cosine":
            self.logit_scale = nn.Parameter(torch.full((shape.heads,), math.log(10)))
        nn.init.zeros_(self.qkv.bias)

        # torchvision masks every axis that it rolls, so a periodic one is rolled around its call.
        self.masked_shift = [0, 0]
        self.periodic_shift = [0, 0]
        for axis, size in enumerate(self.window):
            shifts = self.periodic_shift if shape.periodic[axis] else self.masked_shift
            shifts[axis] = size // 2 if shifted else 0

    def forward(self, x: Tensor) -> Tensor:
        if any(self.periodic_shift):
            x = x.roll([-shift for shift in self.periodic_shift], (1, 2))
        x = shifted_window_attention(
            x,
            self.qkv.weight,
            self.proj.weight,
            x.new_zeros(()),
            self.window,
            self.heads,
            self.masked_shift,
            qkv_bias=self.qkv.bias,
            proj_bias=self.proj.bias,
            logit_scale=None if self.logit_scale is None else self.logit_scale[:, None, None],
        )
        return x.roll(self.periodic_shift, (1, 2)) if any(self.periodic_shift) else x


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, shape: Shape, shifted: bool) -> None:
        super().__init__()
        self.attn = Attention(shape, shifted)
        self.norm1 = nn.LayerNorm(shape.width)
        self.mlp = MLP(shape.width, [shape.inner_width, shape.width], activation_layer=nn.GELU)
        self.norm2 = nn.LayerNorm(shape.width)
        nn.init.zeros_(self.norm1.weight)
        nn.init.zeros_(self.norm2.weight)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.norm1(self.attn(x))
        return x + self.norm2(self.mlp(x))


class Swin(nn.Module):  # type: ignore[misc]
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        rows, columns = shape.grid()
        patch_values = shape.patch_size**2 * shape.image[2]
        self.shape = shape
        self.embedding = nn.Linear(patch_values, shape.width)
        self.embedding_norm = nn.LayerNorm(shape.width)
        self.positions = nn.Parameter(0.02 * torch.randn(rows * columns, shape.width))
        self.blocks = nn.Sequential(*(Block(shape, i % 2 == 1) for i in range(shape.layers)))
        self.head = nn.Linear(shape.width, patch_values, bias=False)

    def forward(self, images: Tensor) -> Tensor:
        rows, columns = self.shape.grid()
        size = self.shape.patch_size
        patches = images.unflatten(2, (columns, size)).unflatten(1, (rows, size)).transpose(2, 3)

        x = self.embedding_norm(self.embedding(patches.flatten(3)))
        x = self.blocks(x + self.positions.unflatten(0, (rows, columns)))
        return self.head(x).reshape(patches.shape).transpose(2, 3).reshape(images.shape)

"""The step benchmarks. A case is a recipe of the same name, and the peers that it meets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from steps import inputs
from steps.models.layers import Options, Peer
from steps.models.mae import Mae
from steps.models.mpi import Mpi
from steps.models.r3m import R3m
from steps.models.swin import Swin
from steps.models.video_gpt import VideoGpt
from steps.models.voltron import Dual
from steps.models.weights import Weights
from steps.models.xc import Xc
from steps.turns import Tolerance

FP32_TOLERANCE = Tolerance(first_loss=1e-5, first_gradient_norm=1e-3, later_loss=1e-3)
BF16_TOLERANCE = Tolerance(first_loss=0.05, first_gradient_norm=0.2, later_loss=0.2)

Changes = dict[str, object]  # as for submit's --set


@dataclass(frozen=True)
class Rival:
    read_inputs: Callable[[inputs.Run], inputs.Inputs]
    speed_target: float = 1.2
    memory_target: float | None = 1.0
    name: str = "PyTorch"


@dataclass(frozen=True)
class Case:
    model: Callable[[Weights, Options], Peer]
    rivals: list[Rival]
    on_gpu: Changes
    tiny: Changes
    is_divisible: bool = True  # otherwise its batch is one micro-batch, which no process can share
    measures_ranks: bool = False
    tolerance: Tolerance = FP32_TOLERANCE


def stack(part: str, layers: int, width: int, heads: int) -> Changes:
    sizes = {"layers": layers, "width": width, "heads": heads}
    return {f"train.model.{part}.{name}": size for name, size in sizes.items()}


def batches(size: int, count: int) -> Changes:
    return {"train.batch_size": size, "shapes.count": count}


def micro_batches(size: int, count: int) -> Changes:
    return batches(size, count) | {"train.micro_batch_size": size}


def pictures(side: int) -> Changes:
    return {"shapes.height": side, "shapes.width": side, "train.model.image_size": side}


TINY_ENCODER = stack("encoder", 1, 32, 2)
TINY_STACKS = TINY_ENCODER | stack("decoder", 1, 32, 2) | pictures(32)
TINY_LANGUAGE = stack("language", 1, 32, 2)

CASES = {
    "xc": Case(
        Xc,
        [
            Rival(partial(inputs.xc_inputs, packs=False), 2, 0.6, "PyTorch, padded to 32"),
            Rival(partial(inputs.xc_inputs, packs=True), 1.3, None, "PyTorch, packed"),
        ],
        on_gpu=stack("encoder", 6, 768, 12) | {"train.batch_size": 512},
        tiny=TINY_ENCODER | {"labels": 200, "vocab.size": 300, "train.batch_size": 8},
        measures_ranks=True,
    ),
    "mae": Case(
        Mae,
        [Rival(partial(inputs.image_inputs, masks=True))],
        on_gpu=batches(256, 1024),
        tiny=TINY_STACKS | batches(4, 8),
        measures_ranks=True,
    ),
    "swin": Case(
        Swin,
        [Rival(partial(inputs.image_inputs, masks=False))],
        on_gpu=batches(256, 1024),
        tiny=stack("encoder", 2, 32, 2)
        | pictures(64)
        | batches(2, 8)
        | {"train.model.window_size": 2},
    ),
    "video_gpt": Case(
        VideoGpt,
        [Rival(inputs.video_gpt_inputs)],
        on_gpu=batches(16, 64)
        | {"train.model.encoder.layers": 12, "train.model.decoder.layers": 12},
        tiny=TINY_STACKS | {"train.model.abstractor.queries": 4, "train.model.decoder.words": 200},
    ),
    "v-dual": Case(
        Dual,
        [Rival(inputs.dual_inputs)],
        on_gpu=batches(128, 64),
        tiny=TINY_STACKS | TINY_LANGUAGE,
    ),
    "mpi": Case(
        Mpi,
        [Rival(inputs.mpi_inputs)],
        on_gpu=micro_batches(64, 128),
        tiny=TINY_STACKS | TINY_LANGUAGE,
        is_divisible=False,
        tolerance=replace(FP32_TOLERANCE, steps=9),
    ),
    "v-rn3m": Case(
        R3m,
        [Rival(inputs.r3m_inputs, speed_target=1, memory_target=None)],
        on_gpu=micro_batches(32, 64),
        tiny=pictures(64) | TINY_LANGUAGE | {"train.model.preset": "tiny"},
        is_divisible=False,
        # PyTorch's batch norm rounds its sums. Its loss is 7e-4 off fp64's, and ptflow's 1e-6.
        tolerance=Tolerance(first_loss=3e-3, first_gradient_norm=0.05, later_loss=0.1, steps=9),
    ),
}

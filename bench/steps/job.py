"""What a peer's process is given, and what a side's turn yields."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor

from steps.models.layers import Batch, Options, Peer
from steps.models.weights import Weights


@dataclass
class Job:
    model: Callable[[Weights, Options], Peer]
    train: Options  # the recipe's stage
    weights: dict[str, Tensor]
    batches: list[Batch]
    pixels: Tensor | None  # every stored picture, which a batch's "frames" choose from

    def batch(self, number: int) -> Batch:
        batch = self.batches[number]
        return batch if self.pixels is None else batch | {"pixels": self.pixels[batch["frames"]]}


@dataclass(frozen=True)
class Plan:
    """How many steps a turn takes. Both sides' losses are compared in those that are not timed."""

    before: int
    spans: int  # of timed steps
    length: int = 1  # of a span. On a GPU single steps overlap, so they are timed in tens
    gap: int = 0  # ahead of each span
    after: int = 1  # ptflow's last step also saves

    def span_ends(self) -> list[int]:
        """How many steps have been taken at the end of each."""
        return [self.before + (span + 1) * (self.gap + self.length) for span in range(self.spans)]

    @property
    def steps(self) -> int:
        return self.before + self.spans * (self.gap + self.length) + self.after

    def is_timed(self, number: int) -> bool:
        return any(end - self.length <= number < end for end in self.span_ends())

    def span_means(self, totals: list[float]) -> list[float]:
        """From a running total after each step to a step's mean share of it in each span."""
        lasts = [end - 1 for end in self.span_ends()]
        return [(totals[last] - totals[last - self.length]) / self.length for last in lasts]


@dataclass
class Turn:
    spans_s: list[float]  # the mean step of each
    losses: list[float | None]  # of each step, where it was computed
    gradient_norms: list[float | None]
    peak_bytes: int = 0
    import_bytes: int = 0  # what a peer holds before it has read anything
    spans_flops: list[float] = field(default_factory=list)
    first_flops: float = 0

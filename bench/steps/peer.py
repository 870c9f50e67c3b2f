"""PyTorch's side of a step benchmark, in a process of its own so that its memory can be told.

Usage: python -m steps.peer JOB SETTINGS PLAN, with the last two in JSON. It prints a line for each
step, and then a Turn as JSON.
"""

import json
import os
import sys
import time
from dataclasses import asdict
from pathlib import Path

import torch
import torch._dynamo  # which any of its optimizers would import
from torch import Tensor, distributed, nn

from steps.job import Job, Plan, Turn
from steps.models.layers import Batch, Options, Peer, Region, process_count, summed
from steps.models.weights import Weights
from steps.settings import Settings
from watches import peak_bytes


def make_adamw(model: Peer, optimizers: Options) -> torch.optim.Optimizer:
    adamw = optimizers.get("default") or optimizers["encoder"]
    parameters = list(model.parameters())
    groups = [
        {"params": [each for each in parameters if each.ndim > 1]},
        {"params": [each for each in parameters if each.ndim <= 1], "weight_decay": 0.0},
    ]
    betas = adamw["beta1"], adamw["beta2"]
    return torch.optim.AdamW(
        groups, adamw["lr"], betas, adamw["epsilon"], adamw["weight_decay"], fused=True
    )


class Trainer:
    def __init__(self, model: Peer, train: Options, settings: Settings) -> None:
        self.model = model
        self.parameters = list(model.parameters())
        self.clip_norm = train["clip_norm"]
        self.autocast = torch.autocast(settings.device, torch.bfloat16, enabled=settings.bf16)
        self.optimizers = [make_adamw(model, train["optimizer"])]
        self.optimizers += model.extra_optimizers(train["optimizer"])

        self.forward = model
        if process_count() > 1:
            self.forward = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)

    def differentiate(self, batch: Batch) -> Tensor:
        for optimizer in self.optimizers:
            optimizer.zero_grad()

        with self.autocast:
            loss = self.forward(batch)
        loss.backward()
        return loss.detach()

    def step(self, batch: Batch, is_checked: bool) -> tuple[Tensor, Tensor] | None:
        """Returns the loss and the gradient's norm, if the step is checked."""
        self.model.is_checked = is_checked
        loss, norm = self.differentiate(batch), None

        if self.clip_norm > 0:
            norm = nn.utils.clip_grad_norm_(self.parameters, self.clip_norm)
        elif is_checked:
            norm = nn.utils.get_total_norm([each.grad for each in self.parameters])

        for optimizer in self.optimizers:
            optimizer.step()
        return (summed(loss) / process_count(), norm) if is_checked else None


class Clock:
    """Tells when steps ended. On a GPU, events do that without making the host wait."""

    def __init__(self, device: str) -> None:
        self.uses_events = device == "cuda"
        self.events: list[torch.cuda.Event] = []
        self.times_s: list[float] = []

    def mark(self) -> None:
        self.times_s.append(time.perf_counter())
        if self.uses_events:
            self.events.append(torch.cuda.Event(enable_timing=True))
            self.events[-1].record()

    def read_s(self) -> list[float]:
        if not self.uses_events:
            return self.times_s

        torch.cuda.synchronize()
        return [self.events[0].elapsed_time(event) / 1000 for event in self.events]


def compile_regions(model: Peer, sdpa: bool, has_one_shape: bool) -> None:
    torch._dynamo.config.recompile_limit = 32  # a ResNet's blocks share their code, in many shapes
    torch._dynamo.config.optimize_ddp = False
    options = {"pattern_matcher": sdpa}  # which would turn attention back into SDPA

    for module in model.modules():
        if isinstance(module, Region):
            module.compile(dynamic=False if has_one_shape else None, options=options)


def train(job: Job, settings: Settings, plan: Plan) -> Turn:
    model = job.model(Weights(job.weights), job.train["model"])
    if job.weights:
        sys.exit(f"the peer has no use for {', '.join(job.weights)}")

    # Packed text has a few shapes. A long run has met them all, so none is new on the clock.
    shapes = {batch["ids"].shape: i for i, batch in enumerate(job.batches) if "ids" in batch}
    if settings.compiles:
        compile_regions(model, settings.sdpa, len(shapes) <= 1)

    trainer = Trainer(model, job.train, settings)
    if len(shapes) > 1 and plan.spans > 0:
        for number in shapes.values():
            trainer.differentiate(job.batch(number))

    clock, checks = Clock(settings.device), []
    for number in range(plan.steps):
        checks.append(trainer.step(job.batch(number), not plan.is_timed(number)))
        clock.mark()
        if process_count() == 1 or distributed.get_rank() == 0:
            print(f"step {number + 1}", flush=True)

    losses, norms = ([float(x[i]) if x else None for x in checks] for i in range(2))
    return Turn(plan.span_means(clock.read_s()), losses, norms)


def split_in_two(folder: Path) -> int:
    """Forks, and gives each process half of the cores. Returns the child's id, or 0 in it."""
    cores = sorted(os.sched_getaffinity(0))
    child = os.fork()
    rank, half = int(child == 0), len(cores) // 2
    os.sched_setaffinity(0, cores[rank * half : (rank + 1) * half])

    # They meet through a file, and talk over loopback alone.
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = folder / f"store-{os.getppid() if rank else os.getpid()}"
    distributed.init_process_group("gloo", store.as_uri(), rank=rank, world_size=2)
    return child


def main() -> None:
    path = Path(sys.argv[1])
    settings, plan = Settings(**json.loads(sys.argv[2])), Plan(**json.loads(sys.argv[3]))
    child = split_in_two(path.parent) if settings.processes == 2 else None

    settings.apply()
    import_bytes = peak_bytes()
    turn = train(torch.load(path, settings.device, weights_only=False), settings, plan)
    turn.import_bytes = import_bytes

    if child is not None:
        distributed.destroy_process_group()
    if child:
        os.waitpid(child, 0)
    if child != 0:
        print(json.dumps(asdict(turn)))


if __name__ == "__main__":
    main()

"""The ways in which PyTorch can run a peer."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from steps.models import layers

# glibc would hand large tensors back to the kernel, and fault them in again at every step.
KEEPING_MALLOC = {"mmap_max": 0, "trim_threshold": 1 << 40, "top_pad": 1 << 24, "hugetlb": 1}
RETURNING_MALLOC = {"mmap_threshold": 1 << 16}

DEFAULT_LIBRARY = "MKL"


def use_onednn(is_used: bool) -> None:
    """Allowing bf16 sends fp32 products to oneDNN. Without AMX, that still computes in fp32."""
    torch.backends.mkldnn.matmul.fp32_precision = "bf16" if is_used else "ieee"


def cpu_libraries() -> list[str]:
    """Those that multiply in true fp32 here, with the likeliest winner first."""
    left, right = torch.randn(2, 256, 256)
    use_onednn(True)
    error = (left @ right - left.double() @ right.double()).abs().max()
    use_onednn(False)
    return ["oneDNN", DEFAULT_LIBRARY] if error < 1e-3 else [DEFAULT_LIBRARY]


@dataclass(frozen=True)
class Settings:
    device: str
    bf16: bool
    library: str  # of matrix products
    sdpa: bool = True  # otherwise attention is two batched products around a softmax
    compiles: bool = False
    processes: int = 1
    keeps_memory: bool = True

    @staticmethod
    def first_guess(device: str, bf16: bool) -> "Settings":
        """Within SDPA, oneDNN is called for many small products, and each call is slow."""
        library = "cuBLAS" if device == "cuda" else cpu_libraries()[0]
        return Settings(device, bf16, library, sdpa=library != "oneDNN")

    def other_libraries(self) -> list[dict[str, Any]]:
        return [{"library": DEFAULT_LIBRARY, "sdpa": True}] if self.library == "oneDNN" else []

    def alternatives(self, may_split: bool) -> list[dict[str, Any]]:
        """Changes to try, in this order, so that only one has to compile."""
        attention = [{"sdpa": not self.sdpa}] if self.device == "cpu" else []
        processes = [{"processes": 2}] if may_split else []
        return [*attention, *self.other_libraries(), *processes, {"compiles": True}]

    def frugal(self) -> "Settings":
        library = DEFAULT_LIBRARY if self.device == "cpu" else self.library
        return replace(self, library=library, sdpa=True, keeps_memory=False)

    def environment(self, cache: Path) -> dict[str, object]:
        malloc = KEEPING_MALLOC if self.keeps_memory else RETURNING_MALLOC
        return {
            "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{key}={x}" for key, x in malloc.items()),
            "PYTORCH_CUDA_ALLOC_CONF": f"expandable_segments:{not self.keeps_memory}",
            "TORCHINDUCTOR_CACHE_DIR": cache / "inductor",
            "TORCHINDUCTOR_COMPILE_THREADS": 1,  # workers would take the peer's cores, and memory
        }

    def apply(self) -> None:
        """To this process, before it has started threads, which inherit the flushing."""
        torch.set_flush_denormal(True)
        torch.set_num_threads(len(os.sched_getaffinity(0)))
        torch.backends.cudnn.benchmark = self.keeps_memory  # its trials take workspace
        use_onednn(self.library == "oneDNN")
        layers.uses_sdpa = self.sdpa

    def __str__(self) -> str:
        words = [
            "compiled" if self.compiles else "eager",
            self.library,
            "SDPA" if self.sdpa else "attention written out",
            "1 process" if self.processes == 1 else "2 processes",
            "malloc keeps memory" if self.keeps_memory else "malloc returns memory",
        ]
        return ", ".join(words)

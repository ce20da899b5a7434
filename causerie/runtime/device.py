"""Where tensors live, and in which precision they are multiplied."""

import ctypes
import os
import platform
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from causerie.core.errors import UserError
from causerie.core.notices import warn_once
from causerie.runtime.options import DeviceOptions


@dataclass(frozen=True)
class Placement:
    device: torch.device
    half: torch.dtype | None = None
    """The type of mixed-precision products. Weights stay float32."""

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, self.half) if self.half else nullcontext()

    def __str__(self) -> str:
        threads = f", {torch.get_num_threads()} threads" if self.device.type == "cpu" else ""
        return f"{self.device}{threads}, {str(self.half or torch.float32).removeprefix('torch.')}"


def choose_placement(options: DeviceOptions, largest_kept_megabytes: int = 1024) -> Placement:
    """Freed blocks up to that size stay with the process, for the next step to use."""
    device = _choose_device(options)
    if options.threads:
        torch.set_num_threads(options.threads)
    if device.type == "cpu":
        _keep_freed_memory(largest_kept_megabytes)
        # Each kernel that oneDNN remembers takes about half a megabyte. It reads these on first use.
        for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
            os.environ.setdefault(name, "256")
    return Placement(device, _half_type(device) if options.fp16 else None)


def _choose_device(options: DeviceOptions) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    kind: str = "cpu" if options.no_cuda else "cuda" if options.gpu >= 0 else options.device
    if kind == "auto":
        kind = next(name for name, present in available.items() if present)
    if not available[kind]:
        flag = f"--gpu {options.gpu}" if options.gpu >= 0 else f"--device {kind}"
        raise UserError(f"{flag}: torch finds no {kind.upper()} device here. Drop the flag to use the CPU.")
    if kind != "cuda":
        return torch.device(kind)
    if options.gpu >= torch.cuda.device_count():
        raise UserError(f"--gpu must be below {torch.cuda.device_count()}, the number of CUDA devices.")
    if options.gpu >= 0:
        torch.cuda.set_device(options.gpu)
    return torch.device("cuda", torch.cuda.current_device())


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _half_type(device: torch.device) -> torch.dtype:
    if device.type == "cuda" and not has_fast_bfloat16(device):
        return torch.float16
    if device.type == "cpu" and not has_fast_bfloat16(device):
        warn_once("This CPU has no bfloat16 instructions that we know of, so --fp16 may well be slower.")
    return torch.bfloat16


def _keep_freed_memory(largest_megabytes: int) -> None:
    """By default glibc returns large blocks to the kernel, which then has to zero them again each step."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_MMAP_THRESHOLD_" not in os.environ:
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        mallopt(mmap_threshold, largest_megabytes * 2**20)
        mallopt(trim_threshold, 2**30)

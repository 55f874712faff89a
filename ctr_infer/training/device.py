"""Where torch computes, and the process-wide state that makes it repeat itself."""

import ctypes
import functools
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ctr_infer.cores import available_cores
from ctr_infer.errors import InputError
from ctr_infer.training import process_group

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # as in malloc.h


def find_device(name: str) -> torch.device:
    """`auto` is the GPU, if there is one that this torch can use. Processes have a GPU each."""
    if process_group.size() > 1 and name.startswith("cuda:"):
        raise InputError(f"each process needs a GPU of its own; pass --device cuda, not {name}")
    if process_group.size() > 1 and (
        name == "cuda" or (name == "auto" and torch.cuda.is_available())
    ):
        if (index := process_group.local_rank()) >= (count := torch.cuda.device_count()):
            raise InputError(
                f"each process needs a GPU of its own, and torch finds {count} here; "
                "lower --nproc-per-node, or pass --device cpu"
            )
        torch.cuda.set_device(index)
        return torch.device("cuda", index)
    if name == "auto":
        return torch.device("cuda" if _gpu_works() else "cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = ["cpu", "cuda", *gpus] if gpus else ["cpu"]
    if name not in available:
        raise InputError(
            f"--device {name} is not available: torch {torch.__version__} "
            f"finds only {', '.join(available)} here"
        )
    return torch.device(name)


@functools.cache
def _gpu_works() -> bool:
    """torch calls a GPU available even if it is too old for it, or has no memory left."""
    try:
        return torch.cuda.is_available() and bool(torch.ones(1, device="cuda"))
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        warnings.warn(f"Training on the CPU, as torch cannot use the GPU: {reason}", stacklevel=2)
        return False


@contextmanager
def repeatable(seed: int, threads: int | None, device: torch.device) -> Iterator[None]:
    """Seeds torch and fixes the order of its sums, then gives the caller's state back."""
    previous_threads = torch.get_num_threads()
    previous_mode = torch.get_deterministic_debug_mode()
    deterministic: Any = torch.utils.deterministic
    previous_fill = deterministic.fill_uninitialized_memory
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        torch.set_num_threads(threads or min(previous_threads, available_cores()))
        torch.set_deterministic_debug_mode(previous_mode or "warn")
        # That mode would also fill every new tensor with NaN, only for it to be overwritten.
        deterministic.fill_uninitialized_memory = False
        try:
            yield
        finally:
            torch.set_num_threads(previous_threads)
            torch.set_deterministic_debug_mode(previous_mode)
            deterministic.fill_uninitialized_memory = previous_fill


@contextmanager
def in_any_order() -> Iterator[None]:
    """For scatters whose result no order changes. To fix one, a GPU takes repeats one by one."""
    mode = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("default")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(mode)


@functools.cache
def keep_freed_memory() -> None:
    """Or glibc would return a step's tensors to Linux, and the next step would fault them back in.

    That takes a fifth of DIEN's time. It holds for the rest of the process.
    """
    for setting, size in (_M_TRIM_THRESHOLD, 1 << 28), (_M_MMAP_THRESHOLD, 1 << 25):
        ctypes.CDLL(None).mallopt(setting, size)


def random_state(device: torch.device) -> list[str]:
    """Of torch's generators, as text."""
    on_gpu = [torch.cuda.get_rng_state(device)] if device.type == "cuda" else []
    return [each.numpy().tobytes().hex() for each in (torch.get_rng_state(), *on_gpu)]


def set_random_state(state: list[str], device: torch.device) -> None:
    on_cpu, *on_gpu = (torch.frombuffer(bytearray.fromhex(s), dtype=torch.uint8) for s in state)
    torch.set_rng_state(on_cpu)
    for each in on_gpu:
        torch.cuda.set_rng_state(each, device)

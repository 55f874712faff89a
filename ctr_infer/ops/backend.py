"""Chooses what stands behind an operator: an ONNX node, the fused kernel or the reference."""

import functools
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from ctr_infer import _native
from ctr_infer.ops.extension import load_extension
from ctr_infer.ops.operator import DOMAIN, Operator


class _Choice(threading.local):
    reference = False


_choice = _Choice()


@contextmanager
def reference_ops() -> Iterator[None]:
    """Within this block, this thread runs plain PyTorch in place of the fused kernels."""
    before, _choice.reference = _choice.reference, True
    try:
        yield
    finally:
        _choice.reference = before


@functools.cache
def _kernels_run_on(gpu: int) -> bool:
    """Warns, once for each GPU, if they do not."""
    obstacle = _native.cuda_obstacle(gpu) if torch.version.cuda else "this is not an NVIDIA GPU"
    if obstacle:
        warnings.warn(
            f"PyTorch runs the slower reference code on cuda:{gpu}, because {obstacle}.",
            stacklevel=2,
        )
    return not obstacle


@torch.compiler.assume_constant_result
def _kernels_wanted(gpu: int | None) -> bool:
    return not _choice.reference and (gpu is None or _kernels_run_on(gpu)) and load_extension()


def can_fuse(weight: Tensor) -> bool:
    """Whether the kernels can run an operator that has this weight."""
    supported = weight.dtype == torch.float32 and (weight.is_cpu or weight.is_cuda)
    return supported and _kernels_wanted(weight.device.index if weight.is_cuda else None)


def define_kernel(name: str, schema: str, fake: Callable[..., object]) -> None:
    """Declares `torch.ops.ctr_infer.<name>`, which the extension implements in float32."""
    torch.library.define(f"{DOMAIN}::{name}", schema)
    torch.library.register_fake(f"{DOMAIN}::{name}", fake)
    for device in ("cpu", "cuda"):
        torch.library.register_autocast(f"{DOMAIN}::{name}", device, torch.float32)


def onnx_node(
    operator: Operator, inputs: Sequence[Tensor], shape: Sequence[int], **attributes: int
) -> Tensor:
    name = f"{DOMAIN}::{operator.name}"
    return torch.onnx.ops.symbolic(
        name, inputs, dict(attributes), dtype=torch.float32, shape=shape, version=1
    )

"""Overrides of how torch rounds float32, which end with the caller's settings as they were.

Torch has an `fp32_precision` for everything, one for each backend, and one for each operation. One
that is unset reads as its parent. The older flags, such as `allow_tf32`, write these too, but raise
when they are read and disagree with them. So only `fp32_precision` is written here.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import backends

# Typed as modules, but torch replaces them with objects that have more attributes.
cudnn: Any = backends.cudnn
mkldnn: Any = backends.mkldnn


@contextmanager
def full_precision() -> Iterator[None]:
    """TF32 and bfloat16 would round the factors of matrix products to three digits or fewer."""
    with ExitStack() as undo:
        _override(undo, "ieee", backends, cudnn)
        _override(undo, "ieee", cudnn.conv, cudnn.rnn, backends.cuda.matmul, mkldnn.matmul)
        yield


@contextmanager
def exportable_precision() -> Iterator[None]:
    """`torch.export` reads `cudnn.allow_tf32`, so the newer settings have to agree with it."""
    with ExitStack() as undo:
        _override(undo, "none", backends, cudnn)
        _override(undo, "tf32", cudnn.conv, cudnn.rnn)
        try:
            _ = cudnn.allow_tf32
        except RuntimeError:  # it is off
            _override(undo, "none", cudnn.conv, cudnn.rnn)
        yield


def _override(undo: ExitStack, precision: str, *settings: Any) -> None:
    """Parents come first, so that a setting which inherits is left alone and goes on inheriting."""
    for each in settings:
        if (own := each.fp32_precision) != precision:
            undo.callback(setattr, each, "fp32_precision", own)
            each.fp32_precision = precision

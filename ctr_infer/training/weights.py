"""Named tensors to a safetensors file and back, with no second copy in memory."""

import errno
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

Tensors = dict[str, Tensor]


def state_of(*modules: nn.Module) -> Tensors:
    """Parameters and running statistics, not copies. One that layers share has one name."""
    whole = modules[0] if len(modules) == 1 else nn.ModuleList(modules)
    first_names: dict[Tensor, str] = {}
    for name, tensor in whole.state_dict(keep_vars=True).items():
        first_names.setdefault(tensor, name)
    return {name: tensor.detach() for tensor, name in first_names.items()}


def save_tensors(path: Path, tensors: Mapping[str, Tensor], note: str | None = None) -> None:
    plain = {name: each.cpu().contiguous() for name, each in tensors.items()}
    try:
        safetensors.torch.save_file(plain, path, None if note is None else {"note": note})
    except safetensors.SafetensorError as error:
        raise OSError(errno.EIO, str(error), str(path)) from None
    path.chmod(path.parent.stat().st_mode & 0o666)  # safetensors lets only its owner read it


def load_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    copy_tensors(safetensors.torch.load_file(path), tensors)  # mapped, not read


def copy_tensors(stored: Mapping[str, Tensor], tensors: Mapping[str, Tensor]) -> None:
    """Overwrites `tensors`. A `ValueError` says that `stored` has other names or shapes."""
    if _shapes(stored) != _shapes(tensors):
        raise ValueError("the stored tensors have other names or shapes")
    for name, each in tensors.items():
        each.copy_(stored[name])


def load_note(path: Path) -> str:
    with safetensors.safe_open(path, "pt") as file:
        return file.metadata()["note"]


def _shapes(tensors: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {name: each.shape for name, each in tensors.items()}

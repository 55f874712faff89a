"""Named tensors to a safetensors file and back, with no second copy in memory."""

import json
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

Tensors = dict[str, Tensor]

_TYPES = {
    torch.bool: "BOOL",
    torch.bfloat16: "BF16",
    torch.complex64: "C64",
    **{getattr(torch, f"float{bits}"): f"F{bits}" for bits in (16, 32, 64)},
    **{getattr(torch, f"int{bits}"): f"I{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(torch, f"uint{bits}"): f"U{bits}" for bits in (8, 16, 32, 64)},
}


def state_of(*modules: nn.Module) -> Tensors:
    """Parameters and running statistics, not copies. One that layers share has one name."""
    whole = modules[0] if len(modules) == 1 else nn.ModuleList(modules)
    first_names: dict[Tensor, str] = {}
    for name, tensor in whole.state_dict(keep_vars=True).items():
        first_names.setdefault(tensor, name)
    return {name: tensor.detach() for tensor, name in first_names.items()}


def save_tensors(path: Path, tensors: Mapping[str, Tensor], note: str | None = None) -> None:
    """Takes one at a time from a GPU, where safetensors' own writer would need them all at once."""
    # The widest types come first, so that each tensor is aligned in a mapped file.
    ordered = sorted(tensors.items(), key=lambda each: (-each[1].element_size(), each[0]))
    entries: dict[str, object] = {} if note is None else {"__metadata__": {"note": note}}
    end = 0
    for name, each in ordered:
        offsets = [end, end := end + each.nbytes]
        entries[name] = {"dtype": _TYPES[each.dtype], "shape": each.shape, "data_offsets": offsets}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    try:
        with path.open("wb") as file:
            file.write(len(header).to_bytes(8, "little") + header)
            for _, each in ordered:
                file.write(each.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    except OSError as error:  # that of a full disk names no file
        raise OSError(error.errno, error.strerror, str(path)) from None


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

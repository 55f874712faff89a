"""Saves graphs, with their large arrays in a file of their own if protobuf could not hold them."""

from collections.abc import Mapping
from pathlib import Path

import onnx
import onnx_ir as ir

from ctr_infer.runtime.bundle import EXTERNAL_DATA

LARGE_BYTES = 2**20
# Half of protobuf's 2 GB: the rest is for vocabularies, and parsing a graph copies it twice.
MOST_BYTES_INSIDE = 2**30
_ALIGNMENT = 2**16  # so that a runtime can map each array, with pages of any size


def save_graphs(models: Mapping[Path, ir.Model]) -> None:
    """Writes and checks each. Any external data is named after the first, and shared."""
    weights = [(v, v.const_value) for m in models.values() for v in m.graph.initializers.values()]
    tensors = {id(tensor): tensor for _, tensor in weights if tensor is not None}
    if sum(each.nbytes for each in tensors.values()) > MOST_BYTES_INSIDE:
        # Not `ir.save`'s own external data, which would give each graph a copy.
        first = next(iter(models))
        large = [each for each in tensors.values() if each.nbytes >= LARGE_BYTES]
        written = ir.external_data.convert_tensors_to_external(
            large, first.parent, first.name + EXTERNAL_DATA, alignment=_ALIGNMENT, align_threshold=0
        )
        tensors |= zip(map(id, large), written, strict=True)
        for value, tensor in weights:
            value.const_value = tensors[id(tensor)]
    for path, model in models.items():
        ir.save(model, path)
        onnx.checker.check_model(path, full_check=True)  # by path, it reads no external data

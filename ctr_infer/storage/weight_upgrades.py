"""Turns the weights that older releases stored into today's, for a model of one's own too."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from ctr_infer.schema import Column, Kind
from ctr_infer.storage.arrays import Arrays

Embeddings = Mapping[str, Sequence[Column]]
"""The columns of each of the model's `FieldEmbedding`s, by its path. A file does not say them."""

_RENAMED_1 = {"profile": "who", "embed.candidate": "embed.offer"}


def upgrade_weights(version: int, tensors: Arrays, embeddings: Embeddings) -> Arrays:
    for step in (_weights_1, _weights_2)[version - 1 :]:
        step(tensors, embeddings)
    return tensors


def _weights_1(tensors: Arrays, embeddings: Embeddings) -> None:
    for path, columns in embeddings.items():
        _merge_tables(tensors, path, columns)
    if "head.from_candidate.weight" in tensors:
        _merge_head(tensors)
    for key in [key for key in tensors if "auxiliary.net.0.norm.mean" in tensors]:
        new = re.sub(
            r"^(auxiliary\.net)\.(\d)", lambda m: f"{m[1]}.layers.{int(m[2]) // 2 * 3}", key
        )
        tensors[new.replace("net.layers.0.norm.", "net.layers.0.norms.0.")] = tensors.pop(key)


def _weights_2(tensors: Arrays, embeddings: Embeddings) -> None:
    """`Correction` was two layers. The blend had its shift as the fifth of its weights."""
    if "calibration.scale" in tensors:
        tensors["correction.weight"] = tensors.pop("calibration.scale")[:, None]
        tensors["correction.shift"] = tensors.pop("calibration.shift")
    if "blend.weight" in tensors and "retriever.by_age" in tensors:
        weight = tensors.pop("blend.weight")
        tensors["correction.weight"] = np.delete(weight, 4)[None]
        tensors["correction.shift"] = weight[4:5]


def _merge_tables(tensors: Arrays, path: str, columns: Sequence[Column]) -> None:
    """A `FieldEmbedding` had a layer for each column, and `Fields` one for each list or time."""
    parts: dict[str, list[np.ndarray]] = {}
    old_paths = "|".join(map(re.escape, (path, _RENAMED_1.get(path, path))))
    layers: dict[int, Arrays] = {}
    for key in list(tensors):
        if found := re.fullmatch(rf"(?:{old_paths})(\.fields)?\.(\d+)(?:\.embed)?\.(\w+)", key):
            layers.setdefault(int(found[2]), {})[found[3]] = tensors.pop(key)
            is_by_column = bool(found[1])
    if not layers:
        return
    kinds = [column.kind for column in columns]
    if not is_by_column:
        stacked = [kind for kind in (Kind.CATEGORY, Kind.NUMBER) if kind in kinds]
        kinds = stacked + [kind for kind in kinds if kind not in stacked]
    for number, kind in enumerate(kinds):
        layer = layers[number]
        if "slope" in layer:
            layer = {"table": np.stack([layer["slope"], layer["missing"]], 1)}
        for name, tensor in layer.items():
            parts.setdefault(f"{path}.kinds.{kind}.{name}", []).append(tensor)
    tensors.update({key: np.concatenate(each) for key, each in parts.items()})


def _merge_head(tensors: Arrays) -> None:
    """Its first layer was two, for the user and the candidate, and it had no dropout layers."""
    sides = [f"head.from_{each}" for each in ("user", "candidate")]
    sides = [side for side in sides if f"{side}.weight" in tensors]
    tensors["head.layers.0.weight"] = np.hstack([tensors.pop(f"{side}.weight") for side in sides])
    tensors["head.layers.0.bias"] = tensors.pop("head.from_candidate.bias")
    for number, side in enumerate(sides):
        for name in ("mean", "variance"):
            tensors[f"head.layers.0.norms.{number}.{name}"] = tensors.pop(f"{side}.norm.{name}")
    for key in [key for key in tensors if key.startswith("head.rest.")]:
        place, name = key.removeprefix("head.rest.").split(".", 1)
        tensors[f"head.layers.{(1, 3, 4, 6)[int(place)]}.{name}"] = tensors.pop(key)

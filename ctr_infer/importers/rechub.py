"""torch-rechub's DIEN and DIN. Each field of the history has an interest of its own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ctr_infer.errors import InputError
from ctr_infer.importers.dense import layers_of
from ctr_infer.importers.interests import (
    AttentionPool,
    BilinearEvolution,
    MlpScores,
    evolution_of,
    gru_of,
)
from ctr_infer.importers.peer import Feature, Interest, Parts, Peer

LIBRARY = "torch-rechub"


def dien(model: Any) -> Peer:
    interests = []
    for i, (key, query) in enumerate(_pairs(model)):
        evolving = model.interest_evolving_layers[i]
        extract, evolve = gru_of(model.interest_extractor_layers[i]), _augru(evolving.augru_cell)
        key = replace(key, reads_padding=not key.masks_padding)
        interests.append(Interest([key], [query], BilinearEvolution(extract, evolving.Wa, evolve)))

    def score(inputs: Mapping[str, Tensor]) -> Tensor:
        """The negatives feed only the auxiliary loss."""
        nothing = torch.zeros_like(inputs[model.history_features[0].name])
        return model({each.name: nothing for each in model.neg_history_features} | {**inputs})[0]

    return _peer(model, "dien", interests, score)


def din(model: Any) -> Peer:
    """It masks nothing, so padding counts unless its vector is zero and there is no softmax."""
    interests = []
    for (key, query), unit in zip(_pairs(model), model.attention_layers, strict=True):
        assert key.table is not None
        key = replace(key, reads_padding=unit.use_softmax or bool(key.table[key.padding].any()))
        scores = MlpScores(layers_of(unit.attention.mlp))
        interests.append(Interest([key], [query], AttentionPool(scores, softmax=unit.use_softmax)))
    return _peer(model, "din", interests, model)


def _peer(model: Any, name: str, interests: list[Interest], score: Any) -> Peer:
    profile = [_feature(model, each) for each in model.features]
    profile.sort(key=lambda each: each.table is None)  # numbers come last
    parts: Parts = [*interests, *_targets(model), *profile]
    return Peer(LIBRARY, name, parts, layers_of(model.mlp.mlp), score)


def _targets(model: Any) -> list[Feature]:
    """Its examples list the user's features among the targets too, after the attended ones."""
    profile, attended = {each.name for each in model.features}, len(model.history_features)
    return [
        replace(_feature(model, each), is_candidates=i < attended or each.name not in profile)
        for i, each in enumerate(model.target_features)
    ]


def _pairs(model: Any) -> list[tuple[Feature, Feature]]:
    """Each field of the history, and the target that attends to it: the one in the same place."""
    targets = _targets(model)
    pairs: list[tuple[Feature, Feature]] = []
    if len(targets) < len(model.history_features):
        raise InputError("cannot import a model with fewer target features than history features")
    ids = [each for each in targets if each.table is not None and not each.is_sequence]
    for theirs, query in zip(model.history_features, targets, strict=False):
        if theirs.pooling != "concat":
            raise InputError(f"the history feature {theirs.name!r} needs pooling='concat'")
        key = _embedded(model, theirs)
        owners = [each for each in (query, *ids) if each in ids and each.table is key.table]
        owner = next(iter(owners), query)
        is_free = owner in ids and all(each.past_of != owner.name for each, _ in pairs)
        pairs.append((replace(key, past_of=owner.name if is_free else key.name), query))
    return pairs


def _feature(model: Any, theirs: Any) -> Feature:
    if not hasattr(theirs, "vocab_size"):
        return Feature(theirs.name, theirs.embed_dim)
    feature = _embedded(model, theirs)
    if not hasattr(theirs, "pooling"):
        return feature
    if theirs.pooling not in ("sum", "mean"):
        raise InputError(
            f"cannot import {theirs.name!r}, which has pooling={theirs.pooling!r} but is no "
            "history feature"
        )
    assert feature.table is not None
    adds_nothing = theirs.pooling == "sum" and not feature.table[0].any()
    is_inert = feature.masks_padding or adds_nothing
    return replace(feature, pooling=theirs.pooling, reads_padding=not is_inert)


def _embedded(model: Any, theirs: Any) -> Feature:
    table, padding = (
        model.embedding.embed_dict[theirs.shared_with or theirs.name],
        theirs.padding_idx,
    )
    is_masked = padding is not None and 0 <= padding < table.num_embeddings
    feature = Feature(theirs.name, table.embedding_dim, table.weight)
    return replace(feature, padding=padding, masks_padding=True) if is_masked else feature


def _augru(cell: nn.Module) -> Any:
    def gates(prefix: str) -> Tensor:
        return torch.cat([getattr(cell, prefix + gate) for gate in "ruh"], 1)

    bias = gates("b")[0]
    return evolution_of("augru", [gates("W").T, gates("U").T, bias, torch.zeros_like(bias)])

"""DeepCTR-Torch's DIEN and DIN. The history's fields stand side by side, under one attention."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ctr_infer.errors import InputError
from ctr_infer.importers.dense import Layer, copied, layers_of
from ctr_infer.importers.interests import (
    AttentionPool,
    MlpEvolution,
    MlpScores,
    evolution_of,
    gru_of,
)
from ctr_infer.importers.peer import Feature, Interest, Parts, Peer

LIBRARY = "DeepCTR-Torch"


def dien(model: Any) -> Peer:
    """It reads no list but the history."""
    evolving, extract = model.interest_evolution, gru_of(model.interest_extractor.gru)
    scores, softmax = _scores(evolving.attention), evolving.attention.weight_normalization
    recurrence, cell = evolving.interest_evolution, evolving.gru_type.lower()
    layer: nn.Module
    if cell == "gru":
        layer = AttentionPool(scores, extract, gru_of(recurrence), softmax=softmax)
    elif not softmax:
        raise InputError(
            f"cannot import gru_type={evolving.gru_type!r} with att_weight_normalization=False, "
            "since the fused cells take their attention from a softmax"
        )
    else:
        own = gru_of(recurrence) if cell == "aigru" else recurrence.rnn
        weights = [own.weight_ih, own.weight_hh, own.bias_ih, own.bias_hh]
        if cell == "agru":  # which has an update gate's weights, and never uses them
            weights = [torch.cat(each.chunk(3)[::2]) for each in weights]
        layer = MlpEvolution(extract, scores, evolution_of(cell, weights))
    interest = _interest(model, model.item_features, layer)
    parts: Parts = [interest, *_ids(model, model.item_features), *_numbers(model)]
    return Peer(LIBRARY, "dien", parts, _head(model, model.linear), _scorer(model))


def din(model: Any) -> Peer:
    """Under a softmax, an empty history gives the padding's vector."""
    attended, softmax = model.history_feature_list, model.attention.weight_normalization
    interest = _interest(model, attended, AttentionPool(_scores(model.attention), softmax=softmax))
    lists = [_sequence(model, x, pooling=x.combiner) for x in model.sparse_varlen_feature_columns]
    parts: Parts = [*_ids(model, attended), *lists, interest, *_numbers(model)]
    head = _head(model, model.dnn_linear)
    return Peer(LIBRARY, "din", parts, head, _scorer(model), least_steps=int(softmax))


def _interest(model: Any, attended: Sequence[str], layer: nn.Module) -> Interest:
    """One length serves the whole history: the first that any list names."""
    lists = model.varlen_sparse_feature_columns
    counter = next((each.length_name for each in lists if each.length_name), None)
    if counter is None:
        raise InputError("cannot import a model whose history features have no length_name")
    owners = {f"hist_{name}": name for name in attended}
    fields = _by_group([each for each in lists if each.name in owners])
    if not fields:
        raise InputError(f"the model has no history: none of its lists is {' or '.join(owners)}")
    if (own := {each.length_name for each in fields} - {None}) and counter not in own:
        raise InputError(
            f"cannot import a model that cuts its history at {counter!r}, the length of another "
            "list. DeepCTR-Torch takes the first length_name, so list the history's features first."
        )
    keys = [
        replace(
            _sequence(model, each, past_of=owners[each.name]), counter=counter, masks_padding=False
        )
        for each in fields
    ]
    queries = _by_group([each for each in model.sparse_feature_columns if each.name in attended])
    return Interest(keys, [_id(model, each, is_candidates=True) for each in queries], layer)


def _by_group(columns: Sequence[Any]) -> list[Any]:
    """Its lookups gather each `group_name` where that first occurs."""
    groups = [each.group_name for each in columns]
    return sorted(columns, key=lambda each: groups.index(each.group_name))


def _id(model: Any, column: Any, **more: Any) -> Feature:
    table = model.embedding_dict[column.embedding_name]
    return Feature(column.name, table.embedding_dim, table.weight, **more)


def _ids(model: Any, attended: Sequence[str]) -> list[Feature]:
    columns = _by_group(model.sparse_feature_columns)
    return [_id(model, each, is_candidates=each.name in attended) for each in columns]


def _sequence(model: Any, column: Any, **more: Any) -> Feature:
    counter = column.length_name
    return _id(
        model, column, length=column.maxlen, counter=counter, masks_padding=not counter, **more
    )


def _numbers(model: Any) -> list[Feature]:
    columns = (each for each in model.dnn_feature_columns if hasattr(each, "dimension"))
    return [Feature(each.name, each.dimension) for each in columns]


def _modules(dnn: Any) -> Iterator[nn.Module]:
    for i, linear in enumerate(dnn.linears):
        yield from [linear, *([dnn.bn[i]] if dnn.use_bn else []), dnn.activation_layers[i]]


def _scores(attention: Any) -> MlpScores:
    unit = attention.local_att
    return MlpScores(layers_of([*_modules(unit.dnn), unit.dense]))


def _head(model: Any, output: nn.Linear) -> list[Layer]:
    if model.out.task != "binary":
        raise InputError(f"cannot import task={model.out.task!r}: a bundle scores a probability")
    *hidden, last = layers_of([*_modules(model.dnn), output])
    return [*hidden, replace(last, bias=copied(model.out.bias)) if model.out.use_bias else last]


def _scorer(model: Any) -> Any:
    def score(inputs: Mapping[str, Tensor]) -> Tensor:
        """It takes one matrix of floats. Features that no score depends on stay zero."""
        first, places = next(iter(inputs.values())), model.feature_index
        width = max(stop for _, stop in places.values())
        matrix = torch.zeros(len(first), width, device=first.device)
        for name, values in inputs.items():
            matrix[:, slice(*places[name])] = values.view(len(first), -1)
        return model(matrix)[:, 0]

    return score

"""A peer's function as one of our models, which computes the user once and exports like any."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ctr_infer.importers.columns import PeerColumns, PeerIds, column_name
from ctr_infer.importers.dense import Layer, copied
from ctr_infer.importers.peer import Feature, Interest, Peer
from ctr_infer.layers.batch import Batch
from ctr_infer.layers.inputs.ids import CategoryEmbedding
from ctr_infer.layers.mlp import affine, fused_layer
from ctr_infer.layers.table import or_unknown
from ctr_infer.models import RankingModel, Settings
from ctr_infer.ops.masking import count_true, real_steps
from ctr_infer.schema import FIRST_ID, PADDING, Column, Input, Role, Schema

_LARGEST_NUMBER = 1e15  # whose square is still a float
_BELOW_ANY = -1e9  # DeepCTR-Torch's maximum of an empty list


class Numbers(nn.Module):
    """As they are. The peers have no missing number, so one is zero."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, values: Tensor) -> Tensor:
        values = values.where(values.abs() < torch.inf, 0).clamp(-_LARGEST_NUMBER, _LARGEST_NUMBER)
        return values if self.width > 1 else values.unsqueeze(2)


class Embedded(nn.Module):
    """`[U, *]` gives `[U, *, D]`."""

    is_masked: Tensor

    def __init__(self, table: CategoryEmbedding, feature: Feature, ids: PeerIds) -> None:
        super().__init__()
        self.table = table
        masked = np.append([True, False], ids.integers == feature.padding) & feature.masks_padding
        self.register_buffer("is_masked", torch.from_numpy(masked))

    def forward(self, ids: Tensor) -> Tensor:
        return self.table({self.table.columns[0].name: ids}).squeeze(ids.dim())

    def unmasked(self, ids: Tensor) -> Tensor:
        rows = or_unknown(ids, len(self.is_masked) - 1)
        return ~functional.embedding(rows, self.is_masked.unsqueeze(1)).squeeze(ids.dim())


class Pooled(nn.Module):
    """Lists `[U, *, L]` give `[U, *, D]`, as if padded to `length` where the peer reads padding."""

    def __init__(self, embed: Embedded, feature: Feature, length: int) -> None:
        super().__init__()
        self.embed, self.pooling = embed, feature.pooling
        self.length = length if feature.reads_padding else 0

    def forward(self, members: Tensor) -> Tensor:
        members = _padded(members, 1)  # so that no axis is empty
        vectors, is_real = self.embed(members), (members != PADDING) & self.embed.unmasked(members)
        if self.pooling == "max":
            return vectors.where(is_real.unsqueeze(3), _BELOW_ANY).amax(2)
        total, count = vectors.where(is_real.unsqueeze(3), 0).sum(2), count_true(is_real)
        if self.length:
            padding = (self.length - count).clamp(min=0)
            total, count = total + padding * vectors[:, :, -1], count + padding
        return total / count.clamp(min=1) if self.pooling == "mean" else total


class PeerMlp(nn.Module):
    """The peer's MLP, on the user's parts `[U, 1, *]` and the candidates' `[U, N, *]`."""

    def __init__(self, layers: Sequence[Layer], widths: list[int], is_shared: list[bool]) -> None:
        super().__init__()
        self.sides = [[i for i, x in enumerate(is_shared) if x == side] for side in (True, False)]
        self.sides = [side for side in self.sides if side]
        by_part = layers[0].weight.split(widths, 1)
        self.first = nn.ParameterList(torch.cat([by_part[i] for i in x], 1) for x in self.sides)
        self.later = nn.ParameterList(each.weight for each in layers[1:])
        self.biases = nn.ParameterList(each.bias for each in layers)
        self.vectors = nn.ModuleList(nn.ParameterList(each.vectors) for each in layers[:-1])
        self.activations = [each.activation for each in layers if each.activation]

    def forward(self, parts: Sequence[Tensor]) -> Tensor:
        sides = (torch.cat([parts[i] for i in side], 2) for side in self.sides)
        terms = list(zip(sides, self.first, strict=True))
        for i, weight in enumerate(self.later):
            vectors = list(self.vectors[i].parameters())
            terms = [(fused_layer(terms, self.biases[i], self.activations[i], vectors), weight)]
        return affine(terms, self.biases[-1]).squeeze(2)


class ImportedModel(RankingModel):
    embeds_everything = True

    def __init__(self, peer: Peer, columns: PeerColumns, schema: Schema) -> None:
        super().__init__(schema, Settings())
        self.parts, self.features = peer.parts, peer.features
        self.is_users = {each.name for each in schema.with_role(Role.USER)}
        tables: dict[tuple, CategoryEmbedding] = {}
        self.embeddings = nn.ModuleList(_input(each, columns, tables) for each in self.features)
        self.interests = nn.ModuleList(each.layer for each in peer.interests)
        reads_padding = any(each.past_of and each.reads_padding for each in self.features)
        self.least_steps = schema.max_history if reads_padding else peer.least_steps
        is_shared = [isinstance(x, Feature) and x.name in self.is_users for x in self.parts]
        self.head = PeerMlp(peer.head, [each.width for each in self.parts], is_shared)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.schema.inputs()

    def forward(self, batch: Batch) -> Tensor:
        history, lengths = self._filled_up(batch)
        embeddings: dict[Feature, Any] = dict(zip(self.features, self.embeddings, strict=True))
        vectors = {}
        for each, embed in embeddings.items():
            group = batch.profile if each.name in self.is_users else batch.candidate
            vectors[each] = embed((history if each.past_of else group)[column_name(each)])

        def interest(part: Interest, layer: nn.Module) -> Tensor:
            keys, queries = (
                torch.cat([vectors[x] for x in xs], 2) for xs in (part.keys, part.queries)
            )
            unmasked = embeddings[part.keys[0]].unmasked(history[column_name(part.keys[0])])
            return layer(keys, lengths, queries, unmasked)

        layers = iter(self.interests)
        return self.head(
            [
                vectors[x] if isinstance(x, Feature) else interest(x, next(layers))
                for x in self.parts
            ]
        )

    def _filled_up(self, batch: Batch) -> tuple[dict[str, Tensor], Tensor]:
        """The history, with padding as real steps up to `least_steps`."""
        steps = next(iter(batch.history.values())).shape[1]
        lengths = batch.history_length.clamp(0, steps)
        if not self.least_steps:
            return dict(batch.history), lengths
        is_real = real_steps(lengths, steps)
        history = {
            name: _padded(ids.where(is_real, PADDING), self.least_steps)
            for name, ids in batch.history.items()
        }
        return history, lengths.clamp(min=self.least_steps)


def _padded(ids: Tensor, count: int) -> Tensor:
    """On the right. onnxruntime's `Pad` has no GPU kernel for integers."""
    return torch.cat([ids, ids.new_full([*ids.shape[:-1], count], PADDING)], ids.dim() - 1)


def _input(
    feature: Feature, columns: PeerColumns, tables: dict[tuple, CategoryEmbedding]
) -> nn.Module:
    """`tables` holds those made so far, so that what the peer shares is stored once."""
    if feature.table is None:
        return Numbers(feature.width)
    name = column_name(feature)
    ids, table = columns.ids[name], feature.table
    paddings = (x.padding for x in columns.lengths if x.table is table and x.reads_padding)
    padding = feature.padding if feature.reads_padding else next(paddings, 0)
    key = id(table), ids, padding
    if key not in tables:
        tables[key] = _table(table, columns.columns[name], ids, padding)
    embed = Embedded(tables[key], feature, ids)
    return Pooled(embed, feature, columns.lengths[feature]) if feature.pooling else embed


def _table(theirs: Tensor, column: Column, ids: PeerIds, padding: int) -> CategoryEmbedding:
    """An id that the peer has no row for is zeros, which is about how its untrained rows start."""
    ours, rows = CategoryEmbedding([column], theirs.shape[1]), copied(theirs)
    integers = torch.from_numpy(ids.integers)
    has_row = integers < len(rows)
    values = ours.table.data.zero_()
    values[PADDING], values[FIRST_ID:][has_row] = rows[padding], rows[integers[has_row]]
    return ours

"""What the peers compute from a history, written over `U` users with `N` candidates each.

Each takes `keys` `[U, T, D]`, `lengths` `[U]`, `queries` `[U, N, D]`, and `unmasked` `[U, T]`,
which is false where the peer masks a key's id. It gives `[U, N, D]`.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from ctr_infer.errors import InputError
from ctr_infer.importers.dense import Layer, copied
from ctr_infer.layers.sequence.attention import attention_pool, split_first_layer
from ctr_infer.layers.sequence.recurrent import GRU, InterestEvolution
from ctr_infer.ops.attention_mlp import attention_mlp
from ctr_infer.ops.masking import count_true, real_steps, without_padding
from ctr_infer.ops.recurrence import Cell

_MASKED = -1e30


def gru_of(theirs: nn.GRU) -> GRU:
    ours = GRU(theirs.input_size, theirs.hidden_size)
    ours.load_state_dict({key: getattr(theirs, f"{key}_l0") for key in ours.state_dict()})
    return ours


def evolution_of(cell: Cell, weights: Sequence[Tensor]) -> InterestEvolution:
    """`weights` are as in `CellWeights`."""
    width = weights[0].shape[1]
    ours = InterestEvolution(width, width, cell=cell, attention="scores")
    ours.load_state_dict(dict(zip(ours.state_dict(), weights, strict=True)))
    return ours


class MlpScores(nn.Module):
    """An MLP on `[q, k, q - k, q * k]`, `[U, N, T]`. It leaves out the output's `bias`."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        super().__init__()
        *hidden, output = layers
        if not hidden:  # one unit that passes its sum on
            hidden = [Layer(output.weight, torch.zeros(1), "prelu", (torch.ones(1),))]
            output = Layer(torch.ones(1, 1), output.bias)
        if len({each.activation for each in hidden}) > 1:
            raise InputError("cannot import an attention whose layers have different activations")
        hidden = [_with_slopes(each) for each in hidden]
        first, *rest = (x for each in hidden for x in (each.weight, each.bias, *each.vectors))
        self.weights = nn.ParameterList([split_first_layer(first), *rest, output.weight[0]])
        self.activation, self.bias = hidden[0].activation, output.bias.item()

    def forward(self, keys: Tensor, lengths: Tensor, queries: Tensor) -> Tensor:
        assert self.activation
        return attention_mlp(keys, lengths, queries, list(self.weights), self.activation)


def _with_slopes(layer: Layer) -> Layer:
    """The attention's kernels run a ReLU as a PReLU."""
    flat = (torch.zeros_like(layer.bias),)
    return replace(layer, activation="prelu", vectors=flat) if layer.activation == "relu" else layer


class AttentionPool(nn.Module):
    """Both libraries' DIN. After two `recurrences` it is DeepCTR-Torch's DIEN with `GRU`."""

    def __init__(self, scores: MlpScores, *recurrences: GRU, softmax: bool) -> None:
        super().__init__()
        self.scores, self.softmax, self.recurrences = scores, softmax, nn.ModuleList(recurrences)

    def forward(self, keys: Tensor, lengths: Tensor, queries: Tensor, unmasked: Tensor) -> Tensor:
        for each in self.recurrences:
            keys = each(keys, lengths)
        scores = self.scores(keys, lengths, queries)
        if self.softmax:
            return attention_pool(scores, keys, lengths)
        return (scores + self.scores.bias) @ without_padding(keys, lengths)


class MlpEvolution(nn.Module):
    """DeepCTR-Torch's DIEN with an attentive cell."""

    def __init__(self, extract: GRU, scores: MlpScores, evolve: InterestEvolution) -> None:
        super().__init__()
        self.extract, self.scores, self.evolve = extract, scores, evolve

    def forward(self, keys: Tensor, lengths: Tensor, queries: Tensor, unmasked: Tensor) -> Tensor:
        interests = self.extract(keys, lengths)
        return self.evolve(interests, lengths, self.scores(interests, lengths, queries))


class BilinearEvolution(nn.Module):
    """torch-rechub's DIEN, for one field.

    Its extractor runs over as many steps as are unmasked, whichever those are.
    """

    def __init__(self, extract: GRU, bilinear: Tensor, evolve: InterestEvolution) -> None:
        super().__init__()
        self.extract, self.bilinear, self.evolve = extract, nn.Parameter(copied(bilinear)), evolve

    def forward(self, keys: Tensor, lengths: Tensor, queries: Tensor, unmasked: Tensor) -> Tensor:
        unmasked = unmasked & real_steps(lengths, keys.shape[1])
        count = count_true(unmasked).squeeze(1)
        # The steps after `count` may be read, and ctr-bench's stock GRU does not zero them.
        interests = without_padding(self.extract(keys, count), count)
        # The mask is one more dimension of the product, which spares a pass over every pair.
        penalties = torch.where(unmasked, 0.0, _MASKED).unsqueeze(1)
        by_step = torch.cat([(interests @ self.bilinear).mT, penalties], 1)
        scores = nn.functional.pad(queries, (0, 1), value=1.0) @ by_step
        return self.evolve(interests, lengths.where(count > 0, 0), scores)

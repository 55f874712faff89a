"""xDeepFM's compressed interaction network."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ctr_infer.layers.inputs.groups import Groups, join, total
from ctr_infer.ops.pairs import pair_products


class CIN(nn.Module):
    """Map `h` of a layer sums `W[h, i, j] X_i * e_j` over the layer before and the fields.

    Returns every layer's maps, each summed over `D`: `[U, N, sum(sizes)]`. There is no activation,
    which the paper found best.
    """

    pairs: Tensor

    def __init__(self, fields: int, sizes: Sequence[int]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(
            torch.randn(maps, before, fields) / (before * fields) ** 0.5
            for before, maps in pairwise([fields, *sizes])
        )
        self.register_buffer("pairs", torch.tril_indices(fields, fields), persistent=False)

    def forward(self, fields: Groups) -> Tensor:
        *inner, last = self.weights
        maps = e = join(fields)  # [U, N, I, D]
        pooled = []
        for depth, weight in enumerate(inner):
            if depth:
                maps = _next_maps(maps, fields, weight)
            else:
                maps = self._first_maps(e, fields, weight)
            pooled.append(maps.sum(3))
        # Nothing follows the last layer, so it can be summed over D before its weights are applied.
        pooled.append((maps @ e.mT).flatten(2) @ last.flatten(1).T)
        return torch.cat(pooled, 2)

    def _first_maps(self, e: Tensor, fields: Groups, weight: Tensor) -> Tensor:
        """Both sides are the fields, so each pair is multiplied once, under both its weights."""
        later, earlier = self.pairs
        both = weight[:, later, earlier] + weight[:, earlier, later] * (later != earlier)
        terms, span = [], slice(0, 0)
        for x in [join(fields[:-1]), e] if fields[1:] else [e]:  # the user's own pairs come first
            span = slice(span.stop, x.shape[2] * (x.shape[2] + 1) // 2)
            # One added row, because onnxruntime 1.24 cannot broadcast a matrix over none.
            rows = nn.functional.pad(x.flatten(0, 1), (0, 0, 0, 0, 0, 1)).unsqueeze(0)
            products = pair_products(rows, rows, [later[span], earlier[span]], summed=False)
            terms.append((both[:, span] @ products)[0, :-1].unflatten(0, x.shape[:2]))
        return total(terms)


def _next_maps(maps: Tensor, fields: Groups, weight: Tensor) -> Tensor:
    """`[U, N, I, D]` gives `[U, N, H, D]`. Each of `D` is worked on apart."""
    maps = maps.permute(0, 3, 1, 2)
    *shared, own = (group.permute(0, 3, 1, 2) for group in fields)
    split = weight.shape[2] - own.shape[3]
    products = own.unsqueeze(4) * maps.unsqueeze(3)
    result = products.flatten(3) @ weight[:, :, split:].transpose(1, 2).flatten(1).T
    if shared:
        # The user's fields go into the weights once, which leaves one matrix for all candidates.
        folded = torch.cat(shared, 3).squeeze(2) @ weight[:, :, :split].permute(2, 1, 0).flatten(1)
        result = result + maps @ folded.unflatten(2, (weight.shape[1], weight.shape[0]))
    return result.permute(0, 2, 3, 1)

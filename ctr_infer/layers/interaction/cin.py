"""xDeepFM's compressed interaction network."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ctr_infer.layers.inputs.groups import Groups, join


class CIN(nn.Module):
    """Map `h` of a layer sums `W[h, i, j] X_i * e_j` over the layer before and the fields.

    Returns every layer's maps, each summed over `D`: `[U, N, sum(sizes)]`. There is no activation,
    which the paper found best.
    """

    def __init__(self, fields: int, sizes: Sequence[int]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(
            torch.randn(maps, before, fields) / (before * fields) ** 0.5
            for before, maps in pairwise([fields, *sizes])
        )

    def forward(self, fields: Groups) -> Tensor:
        *inner, last = self.weights
        e = join(fields)
        maps, pooled = e.permute(0, 3, 1, 2), []  # [U, D, N, I]: each of D is worked on apart
        for weight in inner:
            maps = _next_maps(maps, fields, weight)
            pooled.append(maps.sum(1))
        # Nothing follows the last layer, so it can be summed over D before its weights are applied.
        products = e @ maps.transpose(1, 2)  # [U, N, F, I]
        pooled.append(products.flatten(2) @ last.transpose(1, 2).flatten(1).T)
        return torch.cat(pooled, 2)


def _next_maps(maps: Tensor, fields: Groups, weight: Tensor) -> Tensor:
    """`[U, D, N, I]` gives `[U, D, N, H]`."""
    *shared, own = (group.permute(0, 3, 1, 2) for group in fields)
    split = weight.shape[2] - own.shape[3]
    products = own.unsqueeze(4) * maps.unsqueeze(3)
    result = products.flatten(3) @ weight[:, :, split:].transpose(1, 2).flatten(1).T
    if not shared:
        return result
    # The user's fields go into the weights once, which leaves one matrix for all their candidates.
    folded = torch.cat(shared, 3).squeeze(2) @ weight[:, :, :split].permute(2, 1, 0).flatten(1)
    return result + maps @ folded.unflatten(2, (weight.shape[1], weight.shape[0]))

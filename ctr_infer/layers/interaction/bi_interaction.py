"""Sums of products over all pairs of fields, in time that is linear in the fields."""

import torch
from torch import Tensor, nn

from ctr_infer.layers.dropout import Dropout
from ctr_infer.layers.inputs.groups import Groups, join, total


def bi_interaction(fields: Groups) -> Tensor:
    """The sum of `e_i * e_j` over `i < j`, `[U, N, D]`."""
    sums = total(group.sum(2) for group in fields)
    squares = total((group * group).sum(2) for group in fields)
    return (sums * sums - squares) / 2


def pairwise_sum(fields: Groups) -> Tensor:
    """A factorisation machine's second-order term: the sum of `e_i . e_j`, `[U, N]`."""
    sums = total(group.sum(2) for group in fields)
    squares = total((group * group).flatten(2).sum(2) for group in fields)
    return ((sums * sums).sum(2) - squares) / 2


class FieldWiseBiInteraction(nn.Module):
    """FLEN's pooling: a weight for the products within each group, and between each two groups.

    DiceFactor drops single factors of those products in training.
    """

    between: Tensor

    def __init__(self, groups: int, dice_factor: float) -> None:
        super().__init__()
        self.register_buffer("between", torch.triu_indices(groups, groups, 1), persistent=False)
        self.weight = nn.Parameter(torch.ones(groups + self.between.shape[1], 1))
        self.dice_factor = Dropout(dice_factor)

    def forward(self, fields: Groups) -> Tensor:
        """`[U, N, D]`."""
        products = [join([bi_interaction([group]).unsqueeze(2) for group in fields])]
        if len(fields) > 1:
            sums = join([group.sum(2, keepdim=True) for group in fields])
            first, second = self.between
            products.append(sums.index_select(2, first) * sums.index_select(2, second))
        return (self.dice_factor(torch.cat(products, 2)) * self.weight).sum(2)

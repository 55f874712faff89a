"""Products of fields `[U, N, F, D]`, one for each of the `P` pairs `i < j`, in row order."""

from typing import Literal

import torch
from torch import Tensor, nn

from ctr_infer.errors import InputError
from ctr_infer.layers.inputs.groups import per_field
from ctr_infer.ops.pairs import pair_products

Sharing = Literal["all", "field", "pair"]


class Pairs(nn.Module):
    first: Tensor
    second: Tensor

    def __init__(self, fields: int) -> None:
        super().__init__()
        if fields < 2:
            raise InputError(
                "This model multiplies pairs of fields, and the data has only one. "
                "Add a column, or choose a model such as deepfm."
            )
        first, second = torch.triu_indices(fields, fields, 1)
        self.register_buffer("first", first.clone(), persistent=False)
        self.register_buffer("second", second.clone(), persistent=False)
        self.fields, self.count = fields, len(first)


class InnerProducts(Pairs):
    """`e_i . e_j`, `[U, N, P]`."""

    def forward(self, x: Tensor) -> Tensor:
        square = (x @ x.transpose(2, 3)).flatten(2)
        return square.index_select(2, self.first * self.fields + self.second)


class ElementProducts(Pairs):
    """`e_i * e_j`, `[U, N, P, D]`."""

    def forward(self, x: Tensor) -> Tensor:
        return pair_products(x, x, [self.first, self.second], summed=False)


class BilinearProducts(Pairs):
    """`(e_i W) * e_j`, `[U, N, P, D]`, with one `W` for all, each field `i` or each pair."""

    summed = False

    def __init__(self, fields: int, width: int, sharing: Sharing) -> None:
        super().__init__(fields)
        self.sharing = sharing
        count = {"all": 1, "field": fields - 1, "pair": self.count}[sharing]
        self.weight = nn.Parameter(torch.eye(width) + torch.randn(count, width, width) / width)

    def forward(self, x: Tensor) -> Tensor:
        first = self.first
        if self.sharing == "all":
            left = x @ self.weight[0]
        elif self.sharing == "field":
            left = per_field(x[:, :, :-1], self.weight)
        else:
            left = per_field(x.index_select(2, first), self.weight)
            first = torch.arange(self.count, device=x.device)
        return pair_products(left, x, [first, self.second], summed=self.summed)


class KernelProducts(BilinearProducts):
    """`e_i W_ij e_j`, `[U, N, P]`: each pair's outer product under a weight of its own."""

    summed = True

    def __init__(self, fields: int, width: int) -> None:
        super().__init__(fields, width, "pair")


class OperationProducts(Pairs):
    """For fields with `F` embeddings each, `[U, N, F, F * D]`: `e_i^j . e_j^i`, `[U, N, P]`.

    That leaves `e_i^i` unused, so it is the field's copy, `[U, N, F, D]`, and is returned first.
    """

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        count = self.fields
        square = x.unflatten(3, (count, x.shape[3] // count)).flatten(2, 3)
        places = [self.first * count + self.second, self.second * count + self.first]
        return square[:, :, :: count + 1], pair_products(square, square, places, summed=True)

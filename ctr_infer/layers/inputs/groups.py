"""Fields in groups, so that what is the same for all of a user's candidates is computed once."""

import functools
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

Groups = Sequence[Tensor]
"""`[U, 1, F, D]` for the user's fields and the request's, then `[U, N, F, D]` for the candidate's.

`F` is each group's own. A group with no fields is left out, but the candidate's is always there.
"""


def total(terms: Iterable[Tensor]) -> Tensor:
    """Adds in order, so that only the last addition is made for every candidate."""
    return functools.reduce(torch.add, terms)


def join(groups: Groups) -> Tensor:
    """All fields side by side, `[U, N, F, ...]`."""
    *shared, own = groups
    repeated = [each.expand(-1, own.shape[1], *each.shape[2:]) for each in shared]
    return torch.cat([*repeated, own], 2)


def per_field(x: Tensor, matrices: Tensor) -> Tensor:
    """`[..., F, A]` times a matrix for each field, `[F, A, B]`, gives `[..., F, B]`."""
    axis = x.dim() - 2
    by_field = x.movedim(axis, 0).flatten(1, axis) @ matrices
    return by_field.unflatten(1, x.shape[:axis]).movedim(0, axis)


def sum_of_fields(fields: Tensor, width: int) -> Tensor:
    """`[..., F * width]` gives `[..., width]`."""
    return total(fields.split(width, fields.dim() - 1))

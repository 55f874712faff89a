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
    """`[U, N, F, A]` times a matrix for each field, `[F, A, B]`, gives `[U, N, F, B]`."""
    by_field = x.permute(2, 0, 1, 3).flatten(1, 2) @ matrices
    return by_field.unflatten(1, x.shape[:2]).permute(1, 2, 0, 3)

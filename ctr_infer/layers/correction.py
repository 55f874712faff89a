"""The last step of a ranker: a weighted sum, which is fitted on validation rows."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Correction(nn.Module):
    """A model has partly memorised its training rows, so they cannot tell how far to trust it.

    Outside training, each label's logit is therefore a weighted sum of some terms, and a shift.
    Most models have one term, their own logit. In a funnel, no later label may become likelier
    than the first.
    """

    weight: Tensor  # [labels, terms]
    shift: Tensor  # [labels]

    def __init__(
        self, labels: int, plain: Sequence[float] = (1,), *, is_funnel: bool = False
    ) -> None:
        """The `plain` weights give what training computes."""
        super().__init__()
        self.plain, self.is_funnel = plain, is_funnel
        self.register_buffer("weight", torch.empty(labels, len(plain)))
        self.register_buffer("shift", torch.empty(labels))
        self.reset()

    def reset(self) -> None:
        self.weight[:] = torch.tensor(self.plain)
        self.shift.zero_()

    @property
    def has_one_term(self) -> bool:
        return len(self.plain) == 1

    def forward(self, terms: Sequence[Tensor]) -> list[Tensor]:
        """Each label's logits, from its terms `[U, N, terms]`, or `[U, N]` if there is one."""
        lines = [
            (x * self.weight[i] if self.has_one_term else (x @ self.weight[i, :, None]).squeeze(2))
            + self.shift[i]
            for i, x in enumerate(terms)
        ]
        if self.is_funnel:
            lines[1:] = [each.minimum(lines[0]) for each in lines[1:]]
        return lines

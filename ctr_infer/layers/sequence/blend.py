"""The last step of a ranker of shortlists: a weighted sum of what its parts say."""

import torch
from torch import Tensor, nn


class Blend(nn.Module):
    """Training adds the head's logit and, for an item that is new to the user, the retriever's.

    Both have partly memorised the training rows, so those rows cannot tell how far to trust them.
    Outside training, each term and each count has a `weight` that was fitted on validation rows.
    """

    weight: Tensor

    def __init__(self, counts: int) -> None:
        super().__init__()
        self.register_buffer("weight", self.plain(counts + 5))

    @staticmethod
    def plain(terms: int) -> Tensor:
        """The weights that give what training computes."""
        return (torch.arange(terms) < 2).float()

    @staticmethod
    def terms(head: Tensor, retrieved: Tensor, counts: Tensor) -> Tensor:
        """From logits `[U, N]` and `Counts`' features, `[U, N, *]`."""
        head, retrieved = head.unsqueeze(2), retrieved.unsqueeze(2)
        is_new = (counts[:, :, :1] == 0).to(head.dtype)
        constants = nn.functional.pad(is_new, (0, 1), value=1.0)
        return torch.cat([head, retrieved * is_new, retrieved, constants, counts], 2)

    def forward(self, head: Tensor, retrieved: Tensor, counts: Tensor) -> Tensor:
        if self.training:
            return head + retrieved.where(counts[:, :, 0] == 0, 0)
        return (self.terms(head, retrieved, counts) @ self.weight.unsqueeze(1)).squeeze(2)

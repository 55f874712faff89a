"""Histories are padded on the right. These keep the padding, whatever it holds, out of results."""

import torch
from torch import Tensor


def real_steps(lengths: Tensor, steps: int) -> Tensor:
    """`[U, T]`, true before each user's length, which is thereby clamped to `[0, T]`."""
    return torch.arange(steps, device=lengths.device) < lengths.unsqueeze(1)


def count_true(mask: Tensor) -> Tensor:
    """`[..., T]` gives `[..., 1]`. onnxruntime cannot sum over an empty axis on a GPU."""
    ones = mask.long()
    return torch.cat([ones.new_zeros(*ones.shape[:-1], 1), ones], -1).sum(-1, keepdim=True)


def without_padding(sequence: Tensor, lengths: Tensor) -> Tensor:
    """`[U, T, D]` with zeros past each user's length."""
    return sequence.where(real_steps(lengths, sequence.shape[1]).unsqueeze(2), 0)


def masked_softmax(scores: Tensor, real: Tensor) -> Tensor:
    """A softmax over the last axis where `real`, and zero elsewhere, even if that is everywhere."""
    return scores.where(real, torch.finfo(scores.dtype).min).softmax(-1).where(real, 0)

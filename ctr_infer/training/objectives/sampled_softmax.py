"""A softmax over the whole catalogue, estimated from a sample of it (Bengio and Senécal, 2003)."""

import numpy as np
import torch
from torch import Tensor


def sampled_softmax(
    positives: Tensor, negatives: Tensor, weights: Tensor, left_out: tuple[np.ndarray, np.ndarray]
) -> Tensor:
    """Each user's log loss `[U]`, from the logits of their target `[U]` and of a sample `[U, M]`.

    `weights` `[M]` are how often each item was drawn, over how often it was expected to be. So the
    sample's share of the denominator is unbiased, whatever it was drawn from. The target's share
    is known exactly, so where it was drawn too it must be among the places `left_out`.
    """
    negatives = negatives + weights.log()
    negatives[left_out] = torch.finfo(negatives.dtype).min
    return torch.logaddexp(positives, negatives.logsumexp(1)) - positives


def places_of(items: np.ndarray, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where `[U, M]` pairs a user with one of their `items` `[U, K]`, for a sorted `sample`."""
    places = sample.searchsorted(items).clip(max=len(sample) - 1)
    found = sample[places] == items
    return found.nonzero()[0], places[found]

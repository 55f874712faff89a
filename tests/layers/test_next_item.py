import math

import pytest
import torch

from ctr_infer.layers.sequence.next_item import InnerProductLoss, NetworkLoss, SoftmaxLoss

STATES = torch.tensor([[1.0, 0], [0, 2]])
ITEMS = torch.tensor([[2.0, 9], [9, 0.5]])  # inner products 2 and 1
NOISE = torch.tensor([[-1.0, 0], [0, 1.5]])


def surprise(logit):
    return math.log(1 + math.exp(-logit))


def test_the_papers_loss_by_hand():
    expected = (surprise(2) + surprise(1) + surprise(1) + surprise(-3)) / 2
    assert InnerProductLoss(2, 2)(STATES, ITEMS, NOISE).item() == pytest.approx(expected)


def test_the_softmax_loss_by_hand():
    first = math.log(math.exp(2) + math.exp(-1) + math.exp(0)) - 2
    second = math.log(math.exp(1) + math.exp(0) + math.exp(3)) - 1
    assert SoftmaxLoss(2, 2)(STATES, ITEMS, NOISE).item() == pytest.approx((first + second) / 2)


def test_the_authors_loss_scores_each_pair_with_its_net():
    loss = NetworkLoss(2, 2).eval()
    expected = sum(
        surprise(loss.net.layers([torch.cat([state, item])]).item())
        + surprise(-loss.net.layers([torch.cat([state, noise])]).item())
        for state, item, noise in zip(STATES, ITEMS, NOISE, strict=True)
    )
    assert loss(STATES, ITEMS, NOISE).item() == pytest.approx(expected / 2)

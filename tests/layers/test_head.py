import pytest
import torch
from torch import nn

from ctr_infer.layers.mlp import Head, PReLU
from ctr_infer.layers.normalization import Dice


def test_dice_follows_its_formula_and_then_its_running_statistics():
    dice, norm = Dice(3), nn.BatchNorm1d(3, affine=False)
    dice.alpha.data = torch.tensor([0.1, -0.5, 2])
    for training in True, False:
        x = torch.randn(4, 5, 3) * 3 + 1
        p = norm.train(training)(x.view(20, 3)).view_as(x).sigmoid()
        torch.testing.assert_close(dice.train(training)(x), p * x + (1 - p) * dice.alpha * x)


def test_prelu_has_a_slope_for_each_unit():
    prelu = PReLU(2)
    prelu.weight.data = torch.tensor([0.5, 0.1])
    assert prelu(torch.tensor([[[-2.0, -10], [3, 4]]])).tolist() == [[[-1, -1], [3, 4]]]


@pytest.mark.parametrize("activation", ["dice", "prelu"])
def test_the_split_and_folded_head_is_a_plain_mlp_on_repeated_users(activation):
    head = Head([3, 4], [8, 5, 1], activation, normalized=2)
    user, candidate = torch.randn(5, 1, 3) + 2, torch.randn(5, 6, 4) * 3
    head([user, candidate])  # moves the running statistics
    head.eval()
    first = head.layers[0]
    mean = torch.cat([norm.mean for norm in first.norms])
    variance = torch.cat([norm.variance for norm in first.norms])
    rows = nn.functional.batch_norm(
        torch.cat([user.expand(5, 6, 3), candidate], 2).view(30, 7), mean, variance
    )
    hidden = nn.functional.linear(rows, first.weight, first.bias)
    torch.testing.assert_close(head([user, candidate]), head.layers[1:](hidden).view(5, 6))

import pytest
import torch

from ctr_infer.layers.dropout import Dropout


def test_each_quarter_of_a_draw_drops_its_share_and_the_mean_is_kept():
    torch.manual_seed(0)
    dropped = Dropout(0.4)(torch.ones(50_000, 4))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([0.4] * 4, abs=0.01)
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)


def test_nothing_is_dropped_outside_training():
    x = torch.randn(7, 3)
    assert torch.equal(Dropout(0.4).eval()(x), x)

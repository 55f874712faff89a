"""Simplifying a graph changes none of its results."""

import numpy as np
import torch
from torch import nn

from ctr_infer.export.graph import module_to_onnx
from ctr_infer.runtime.session import open_session


class Delicate(nn.Module):
    def forward(self, x):
        wide, narrow = torch.tensor(1.0), torch.tensor(0.25)
        return (x.relu() + 1e-8).log(), x * 1.000005, x.clamp(-wide, wide), x.clamp(-narrow, narrow)


def test_an_epsilon_a_factor_near_one_and_two_clamps_of_a_value_are_kept():
    x = torch.linspace(-2, 2, 9)
    graph = module_to_onnx(Delicate(), {"x": x}, {"x": "N"}, list("abcd"))
    session = open_session(graph.SerializeToString(), threads=1, fused=False)
    np.testing.assert_allclose(session.run(None, {"x": x.numpy()}), Delicate()(x), rtol=1e-6)

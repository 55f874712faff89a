"""A size that meets a tensor goes through a `Range`, and one that only gives a shape does not."""

import numpy as np
import torch
from torch import nn

from ctr_infer.export.graph import module_to_onnx
from ctr_infer.runtime.session import open_session


class Sized(nn.Module):
    def forward(self, ids, lengths):
        steps = ids.shape[1]
        return (
            lengths.clamp(0, steps),
            lengths * (steps - 3),
            ids.repeat(1, 2).view(-1, 2 * steps, 1),
        )


def test_only_the_sizes_that_meet_a_tensor_get_a_range_and_no_result_changes():
    def inputs(steps):
        return {"ids": torch.ones(3, steps).long(), "lengths": torch.tensor([-1, 2, 2**40])}

    graph = module_to_onnx(Sized(), inputs(5), {"ids": "UT", "lengths": "U"}, list("abc"))
    assert [node.op_type for node in graph.graph.node].count("Range") == 2
    session = open_session(graph.SerializeToString(), threads=1, fused=False)
    for given in inputs(1), inputs(7):
        outputs = session.run(None, {name: each.numpy() for name, each in given.items()})
        for actual, expected in zip(outputs, Sized()(**given), strict=True):
            np.testing.assert_array_equal(actual, expected.numpy(), strict=True)

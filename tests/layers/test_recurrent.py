from typing import get_args

import numpy as np
import pytest
import torch

from ctr_infer.export.graph import module_to_onnx
from ctr_infer.layers import GRU, InterestEvolution
from ctr_infer.ops import reference_ops
from ctr_infer.ops.recurrence import Cell
from ctr_infer.runtime.session import open_session


class OwnModel(torch.nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.extract, self.evolve = GRU(5, 8), InterestEvolution(8, 6, 3, **options)

    def forward(self, history, lengths, queries):
        return self.evolve(self.extract(history, lengths), lengths, queries).sum(2)


def example(users=3, candidates=4, steps=6):
    torch.manual_seed(0)
    return {
        "history": torch.randn(users, steps, 5),
        "lengths": torch.randint(1, steps + 1, (users,)),
        "queries": torch.randn(users, candidates, 3),
    }


def output_and_gradients(model, call, inputs):
    output = call(*inputs.values())
    return [output, *torch.autograd.grad(output.square().sum(), list(model.parameters()))]


@pytest.mark.parametrize("attention", ["bilinear", "mlp"])
@pytest.mark.parametrize("cell", get_args(Cell))
def test_every_cell_and_attention_agrees_with_float64(cell, attention):
    inputs, model = example(), OwnModel(cell=cell, attention=attention)
    fused = output_and_gradients(model, model, inputs)
    doubles = {k: v.double() if v.is_floating_point() else v for k, v in inputs.items()}
    exact = output_and_gradients(model.double(), model, doubles)
    torch.testing.assert_close(fused, exact, check_dtype=False, rtol=1e-5, atol=1e-5)


def test_the_gru_cell_pools_torchs_gru_by_attention():
    layer, theirs = (
        InterestEvolution(5, 6, cell="gru", attention="scores"),
        torch.nn.GRU(5, 6, batch_first=True),
    )
    layer.load_state_dict(
        {name.removesuffix("_l0"): value for name, value in theirs.state_dict().items()}
    )
    history, scores = torch.randn(1, 7, 5), torch.randn(1, 2, 7)
    expected = scores[:, :, :4].softmax(2) @ theirs(history[:, :4])[0]
    torch.testing.assert_close(layer(history, torch.tensor([4]), scores), expected)


def test_an_unknown_cell_is_refused():
    with pytest.raises(ValueError, match="'lstm' is not one of gru"):
        InterestEvolution(4, 4, cell="lstm")


def test_torch_compile_traces_it_whole():
    inputs, model = example(), OwnModel()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(
        output_and_gradients(model, compiled, inputs), output_and_gradients(model, model, inputs)
    )


def test_torch_export_keeps_the_operator_and_the_shapes_dynamic():
    model, free = OwnModel(), torch.export.Dim.DYNAMIC
    shapes = {0: free, 1: free}, {0: free}, {0: free, 1: free}
    program = torch.export.export(model, tuple(example().values()), dynamic_shapes=shapes)
    assert torch.ops.ctr_infer.recurrence.default in {node.target for node in program.graph.nodes}
    other = example(5, 19, 30).values()
    torch.testing.assert_close(program.module()(*other), model(*other))


def test_a_model_of_ones_own_exports_with_one_call():
    model = OwnModel()
    model.extract.eval()
    proto = module_to_onnx(model, example(), {"history": "UT", "lengths": "U", "queries": "UN"})
    assert [each.name for each in proto.functions] == ["DotAugru", "Gru"]
    assert (model.training, model.extract.training) == (True, False)
    assert b".py" not in proto.SerializeToString()

    other = example(1, 33, 50)
    with reference_ops():
        expected = model(**other).detach()
    for fused in False, True:
        session = open_session(proto.SerializeToString(), threads=1, fused=fused)
        (actual,) = session.run(None, {name: value.numpy() for name, value in other.items()})
        np.testing.assert_allclose(actual, expected, atol=1e-5)

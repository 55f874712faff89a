"""The onnxruntime library's CUDA operators, called directly. This needs no CUDA provider.

Most tests also run the CPU's operators, which shows without a GPU that the host is right.
"""

import shutil

import numpy as np
import pytest
import torch
from gpu_marks import needs_gpu, on_gpu
from operator_host import Host
from operator_problem import Operator

from ctr_infer import ort_library
from ctr_infer.ops.registry import OPERATORS

SIZES = {"I": 9, "D": 9, "H": 36, "L": 11, "M": 200}
SHAPES = [(4, 3, 6), (3, 70, 40), (33, 1, 3), (2, 3, 0), (2, 0, 3), (0, 2, 3)]
OF_FIELDS = [name for name, each in OPERATORS.items() if not {"sequence", "keys"} & {*each.data}]
WRONG_WEIGHTS = {"Lookup": "sizes", "PoolByAge": "sizes", "EmbedNumbers": "moduli"}
WRONG_WEIGHTS |= {"PairProducts": "first", "PairDots": "second"}

on_each = pytest.mark.parametrize("device", ["cpu", on_gpu])


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return Host(shutil.copy(ort_library(), tmp_path_factory.mktemp("library")))


def problem(name):
    return Operator(name, 1 / 5, **SIZES, K=6 if name == "Counts" else 20)


def tensors(operator, inputs, device):
    return [torch.tensor(each, device=device) for each in (inputs | operator.weights).values()]


def assert_agrees(output, operator, inputs):
    expected = torch.from_numpy(operator.expected(inputs))
    torch.testing.assert_close(output.cpu(), expected, atol=1e-5, rtol=1e-5)


@on_each
@pytest.mark.parametrize("name", OPERATORS)
def test_it_gives_the_references_result(host, name, device):
    """Padding is NaN, and ids and lengths run from below their range to above it."""
    operator = problem(name)
    for shape in SHAPES:
        inputs = operator.inputs(*shape)
        output = host.run(name, tensors(operator, inputs, device), **operator.attributes)
        assert_agrees(output, operator, inputs)


@on_each
@pytest.mark.parametrize("name", OF_FIELDS)
def test_a_batch_and_a_long_history_give_the_same_bits_each_time(host, name, device):
    operator = problem(name)
    for shape in (32, 256, 100), (2, 5, 1100):
        inputs = operator.inputs(*shape)
        first, second = (host.run(name, tensors(operator, inputs, device)) for _ in range(2))
        assert_agrees(first, operator, inputs)
        assert torch.equal(first, second)


@on_each
@pytest.mark.parametrize(
    ("name", "key"),
    [("Lookup", "ids"), ("PoolByAge", "ids"), ("Counts", "had"), ("Counts", "wanted")],
)
def test_every_bit_of_an_id_counts(host, name, key, device):
    operator = problem(name)
    inputs = operator.inputs(3, 7, 9)
    inputs[key] += np.resize([0, 2**32, 0, -(2**32), 2**62], inputs[key].shape)
    assert_agrees(host.run(name, tensors(operator, inputs, device)), operator, inputs)


@on_each
@pytest.mark.parametrize("name", WRONG_WEIGHTS)
def test_weights_that_point_outside_a_tensor_are_an_error_or_give_nan(host, name, device):
    operator = problem(name)
    operator.weights[WRONG_WEIGHTS[name]][0] = 10**6
    given = tensors(operator, operator.inputs(2, 3, 4), device)
    if device == "cuda":
        assert host.run(name, given).isnan().any()
    else:
        with pytest.raises(RuntimeError, match=r"(sizes|moduli|places) must be"):
            host.run(name, given)


@on_each
def test_a_wrong_shape_is_an_error(host, device):
    operator = problem("Gru")
    inputs = operator.inputs(4, 1, 6)
    with pytest.raises(RuntimeError, match="lengths"):
        host.run("Gru", tensors(operator, inputs | {"lengths": inputs["lengths"][:3]}, device))


@on_each
def test_a_search_must_say_how_many_steps_it_keeps(host, device):
    operator = problem("DotAugruSearch")
    given = tensors(operator, operator.inputs(1, 2, 3), device)
    with pytest.raises(RuntimeError, match="no attribute search"):
        host.run(operator.name, given)
    with pytest.raises(RuntimeError, match="search must be 1 or more"):
        host.run(operator.name, given, search=0)


@needs_gpu
def test_a_dense_layer_stays_in_float32_on_a_handle_that_allows_tf32(host, monkeypatch):
    operator = Operator("DenseRelu", 1 / 16, I=256, M=256)
    inputs = operator.inputs(1, 256, 0)
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    assert_agrees(host.run(operator.name, tensors(operator, inputs, "cuda")), operator, inputs)


@needs_gpu
@pytest.mark.parametrize("name", OPERATORS)
def test_a_captured_call_replays_on_new_inputs(host, name):
    operator, graph = problem(name), torch.cuda.CUDAGraph()
    given = tensors(operator, operator.inputs(3, 5, 40), "cuda")
    host.run(name, given, **operator.attributes)
    with torch.cuda.graph(graph):
        output = host.run(name, given, **operator.attributes)
    inputs = operator.inputs(3, 5, 40)
    for tensor, new in zip(given, tensors(operator, inputs, "cuda"), strict=True):
        tensor.copy_(new)
    graph.replay()
    assert_agrees(output, operator, inputs)

"""Each ONNX operator alone: the kernel and both standard forms, against the reference."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx_ir as ir
import pytest
from operator_problem import Operator

from ctr_infer import ort_library
from ctr_infer.export.passes.portable import inline_operators
from ctr_infer.ops.registry import OPERATORS
from ctr_infer.runtime.session import open_session


@pytest.mark.parametrize("fused", [True, False], ids=["kernel", "function"])
@pytest.mark.parametrize("name", OPERATORS)
def test_it_agrees_with_the_reference_on_nan_padding_and_empty_axes(name, fused):
    operator = Operator(name)
    session = open_session(operator.model(), threads=2, fused=fused)
    for shape in (4, 3, 6), (1, 70, 40), (30, 1, 3), (2, 3, 0), (2, 0, 3), (0, 2, 3):
        inputs = operator.inputs(*shape)
        (actual,) = session.run(None, inputs)
        np.testing.assert_allclose(
            actual, operator.expected(inputs), atol=1e-5, equal_nan=False, strict=True
        )


@pytest.mark.parametrize("name", OPERATORS)
def test_the_stock_form_agrees_on_rows(name):
    operator = Operator(name)
    inputs = operator.inputs(4, 1, 6, padding=1.0)
    (actual,) = open_session(operator.model(stock=True), threads=1, fused=False).run(None, inputs)
    if name == "Gru":
        actual *= (np.arange(6) < inputs["lengths"][:, None])[..., None]
    np.testing.assert_allclose(actual, operator.expected(inputs), atol=1e-5)


def test_only_the_chosen_operators_are_inlined(dien):
    model = ir.load(dien.model_path)
    kept = [node.op_type for node in model.graph if node.domain and node.op_type != "Gru"]
    assert "DotAugru" in kept
    inline_operators(model, ["Gru"])
    assert [node.op_type for node in model.graph if node.domain] == kept
    session = open_session(ir.to_proto(model).SerializeToString(), threads=1, fused=True)
    inputs = dien.test_vectors()["ragged"]
    expected = inputs.pop("score")
    np.testing.assert_allclose(session.run(None, inputs)[0], expected, atol=1e-5)


def test_weights_that_are_not_constant_are_read_on_every_run():
    operator = Operator("DotAugru")
    session = open_session(operator.model(constant=False), threads=1, fused=True)
    inputs = operator.inputs(2, 20, 6)
    for _ in range(2):
        operator.weights["R"] *= 2
        np.testing.assert_allclose(
            session.run(None, inputs | operator.weights)[0], operator.expected(inputs), atol=1e-5
        )


def test_a_wrong_shape_is_an_error_and_the_session_lives_on():
    operator = Operator("DotAugru")
    session, inputs = (
        open_session(operator.model(), threads=1, fused=True),
        operator.inputs(2, 3, 4),
    )
    with pytest.raises(Exception, match=r"lengths must have shape \[2\], not \[1\]"):
        session.run(None, inputs | {"lengths": inputs["lengths"][:1]})
    np.testing.assert_allclose(session.run(None, inputs)[0], operator.expected(inputs), atol=1e-5)


def test_many_threads_on_one_session_get_the_single_threaded_answers():
    operator = Operator("DotAugru")
    requests = [operator.inputs(1 + i % 3, 1 + 7 * i, 30) for i in range(24)] * 8
    alone, shared = (open_session(operator.model(), threads=n, fused=True) for n in (1, 2))
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda inputs: shared.run(None, inputs)[0], requests))
    for inputs, answer in zip(requests, answers, strict=True):
        np.testing.assert_array_equal(answer, alone.run(None, inputs)[0])


CHURN = """
import {}, {}
import resource, sys, numpy as np
ones = np.ones((1, 500, 5), "f")
def peak_after(sessions):
    for _ in range(sessions):
        options = onnxruntime.SessionOptions()
        options.register_custom_ops_library(sys.argv[1])
        session = onnxruntime.InferenceSession(sys.argv[2], options, ["CPUExecutionProvider"])
        for _ in range(10):
            session.run(None, dict(sequence=ones, lengths=np.array([500]), attend=ones[:, :40]))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(-peak_after(50) + peak_after(300))
"""


@pytest.mark.parametrize("order", [("torch", "onnxruntime"), ("onnxruntime", "torch")])
def test_sessions_come_and_go_without_a_leak_or_a_crash_at_exit(order, tmp_path):
    (tmp_path / "model.onnx").write_bytes(Operator("DotAugru").model())
    command = [sys.executable, "-c", CHURN.format(*order), ort_library(), tmp_path / "model.onnx"]
    grown_kilobytes = int(subprocess.run(command, capture_output=True, check=True).stdout)
    assert grown_kilobytes < 5_000

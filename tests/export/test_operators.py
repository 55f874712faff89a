"""Each ONNX operator alone: the kernel and both standard forms, against the reference."""

import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from ctr_infer import ort_library
from ctr_infer.export.graph import add_functions
from ctr_infer.export.passes.portable import inline_operators
from ctr_infer.ops.operator import OPSET
from ctr_infer.ops.registry import OPERATORS
from ctr_infer.runtime.session import open_session

SIZES = {"I": 5, "D": 5, "H": 7, "K": 6, "L": 4, "M": 21}
SIZES |= {"A": 2, "B": 3, "C": 3, "R": 18, "S": 4, "P": 5}
IDS = ("ids", "had", "wanted")
FIXED = {"sizes": [9, 2, 7], "rates": np.float32([0, -0.01, -0.1, -0.5, -1, -9])}
FIXED |= {"first": [0, 0, 1, 1, 1], "second": [2, 1, 0, 2, 2], "moduli": [1, 2, 1]}
FIXED |= {"slot_codes": np.float32([0, 2, -1, 1]), "slot_rows": [17, 3, 0, 5]}


class Operator:
    def __init__(self, name):
        self.name, self.entry, self.rng = name, OPERATORS[name], np.random.default_rng(0)
        self.weights = {key: self.random(shape) / 2 for key, shape in self.entry.weights.items()}
        self.weights |= {key: abs(x) for key, x in self.weights.items() if "epsilon" in key}
        self.weights |= {key: np.array(FIXED[key]) for key in FIXED if key in self.weights}

    def random(self, shape, **sizes):
        shape = [
            math.prod((SIZES | sizes)[x] if x.isalpha() else int(x) for x in axis)
            for axis in shape.split()
        ]
        return self.rng.standard_normal(shape, np.float32)

    def inputs(self, users, candidates, steps, padding=np.nan):
        lengths = np.resize([steps + 2, steps // 2, -1, 1], users).astype(np.int64)
        inputs = {}
        for name, shape in self.entry.data.items():
            array = self.random(shape, U=users, N=candidates, T=steps)
            if name in IDS:  # also below 0, and beyond each column
                array = (4 * array + 4).astype(np.int64)
            elif name == "numbers":  # some are codes, and some are missing
                array.flat[::2] = (2 * array.flat[::2]).round()
                array.flat[1::6] = np.resize([np.nan, np.inf, -3e38, 2**24], len(array.flat[1::6]))
            elif "T" in shape:
                by_step = np.moveaxis(array, shape.split().index("T"), 1)
                by_step[np.arange(steps) >= lengths[:, None]] = padding
            inputs[name] = lengths if name == "lengths" else array
        return inputs

    def expected(self, inputs):
        weights = [torch.from_numpy(each) for each in self.weights.values()]
        search = {"search": SIZES["K"]} if "search" in self.entry.attributes else {}
        data = map(torch.from_numpy, inputs.values())
        return self.entry.reference(*data, weights=weights, **search).numpy()

    def model(self, stock=False, constant=True):
        data = self.inputs(1, 1, 1)
        sizes = {name: SIZES[axis] for name, axis in self.entry.attributes.items()}
        node = helper.make_node(
            self.name, [*data, *self.weights], ["out"], domain="ctr_infer", **sizes
        )
        rank = len(self.entry.output.split())
        fed = data if constant else data | self.weights
        graph = helper.make_graph(
            [node],
            self.name,
            [
                helper.make_tensor_value_info(
                    k, helper.np_dtype_to_tensor_dtype(v.dtype), [None] * v.ndim
                )
                for k, v in fed.items()
            ],
            [helper.make_tensor_value_info("out", TensorProto.FLOAT, [None] * rank)],
            [numpy_helper.from_array(v, k) for k, v in self.weights.items() if constant],
        )
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("ctr_infer", 1)]
        model = ir.from_proto(helper.make_model(graph, opset_imports=opsets, ir_version=8))
        add_functions(model, stock=stock)
        model = ir.to_proto(model)
        onnx.checker.check_model(model, full_check=True)
        return model.SerializeToString()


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

"""Random weights and inputs for any fused operator, with its reference's answer and its graph."""

import math

import numpy as np
import onnx
import onnx_ir as ir
import torch
from onnx import TensorProto, helper, numpy_helper

from ctr_infer.export.graph import add_functions
from ctr_infer.ops.operator import OPSET
from ctr_infer.ops.registry import OPERATORS

SIZES = {"I": 5, "D": 5, "H": 7, "K": 6, "L": 4, "M": 21}
SIZES |= {"A": 2, "B": 3, "C": 3, "R": 18, "S": 4, "P": 5}
IDS = ("ids", "had", "wanted")
FIXED = {"sizes": [9, 2, 7], "rates": np.float32([0, -0.01, -0.1, -0.5, -1, -9])}
FIXED |= {"first": [0, 0, 1, 1, 1], "second": [2, 1, 0, 2, 2], "moduli": [1, 2, 1]}
FIXED |= {"slot_codes": np.float32([0, 2, -1, 1]), "slot_rows": [17, 3, 0, 5]}


class Operator:
    def __init__(self, name, spread=1 / 2, **sizes):
        """`spread` is the weights'. `sizes` replace those of `SIZES` that `FIXED` leaves free."""
        self.sizes = SIZES | sizes
        self.name, self.entry, self.rng = name, OPERATORS[name], np.random.default_rng(0)
        self.attributes = {key: self.sizes[axis] for key, axis in self.entry.attributes.items()}
        self.weights = {
            key: self.random(shape) * spread for key, shape in self.entry.weights.items()
        }
        self.weights |= {key: abs(x) for key, x in self.weights.items() if "epsilon" in key}
        self.weights |= {key: np.array(FIXED[key]) for key in FIXED if key in self.weights}

    def random(self, shape, **sizes):
        shape = [
            math.prod((self.sizes | sizes)[x] if x.isalpha() else int(x) for x in axis)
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
        search = {key: size for key, size in self.attributes.items() if key == "search"}
        data = map(torch.from_numpy, inputs.values())
        return self.entry.reference(*data, weights=weights, **search).numpy()

    def model(self, stock=False, constant=True):
        data = self.inputs(1, 1, 1)
        node = helper.make_node(
            self.name, [*data, *self.weights], ["out"], domain="ctr_infer", **self.attributes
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

"""Runs an exported graph where onnxruntime has no CUDA provider, a launch or two for each node.

Our operators run on the kernel library, through `operator_host`, and standard ones on PyTorch's.
It knows only those that the graphs of DIEN, DIN and DeepFM have.
"""

from functools import reduce

import onnx_ir as ir
import torch
from torch.nn import functional

from ctr_infer.ops.operator import DOMAIN

TYPES = {ir.DataType.FLOAT: torch.float32, ir.DataType.INT64: torch.int64}


def reshape(x, shape, allowzero=0):
    return x.reshape([size or (0 if allowzero else x.shape[i]) for i, size in enumerate(shape)])


def sliced(x, starts, ends, axes, steps=None):
    for i, axis in enumerate(axes):
        x = torch.ops.aten.slice(x, axis, starts[i], ends[i], steps[i] if steps else 1)
    return x


def padded(x, pads, value=0, mode="constant"):
    sides = zip(pads[: x.dim()], pads[x.dim() :], strict=True)
    return functional.pad(x, [side for pair in reversed(list(sides)) for side in pair], mode, value)


def gather(x, indices, axis=0):
    return x.index_select(axis, indices.flatten()).view(
        *x.shape[:axis], *indices.shape, *x.shape[axis:][1:]
    )


def layer_norm(x, scale, shift, epsilon=1e-5, **_):
    return functional.layer_norm(x, scale.shape, scale, shift, epsilon)


STANDARD = {
    "Add": torch.add,
    "Cast": lambda x, to: x.to(TYPES[to]),
    "Clip": torch.clamp,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Div": torch.div,
    "Equal": torch.eq,
    "Gather": gather,
    "LayerNormalization": layer_norm,
    "MatMul": torch.matmul,
    "Mul": torch.mul,
    "Pad": padded,
    "ReduceSum": lambda x, axes, keepdims, **_: x.sum(axes, bool(keepdims)),
    "Reshape": reshape,
    "Sigmoid": torch.sigmoid,
    "Slice": sliced,
    "Squeeze": torch.squeeze,
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": lambda x, axes: reduce(torch.unsqueeze, sorted(axes), x),
    "Where": torch.where,
}
# All but their first inputs are constants that the host reads.
ON_THE_HOST = {"Pad", "ReduceSum", "Reshape", "Slice", "Squeeze", "Unsqueeze"}


class GraphInTorch:
    def __init__(self, model, host, device):
        self.graph, self.host = model.graph, host
        self.constants = {
            name: torch.tensor(value.const_value.numpy(), device=device)
            for name, value in self.graph.initializers.items()
        }

    def __call__(self, inputs):
        """From the inputs by name to a list of the outputs. It never waits for a GPU."""
        values = self.constants | inputs
        for node in self.graph:
            attributes = {name: each.value for name, each in node.attributes.items()}
            operands = [
                each.const_value.numpy().tolist()
                if place and node.op_type in ON_THE_HOST
                else each and values[each.name]
                for place, each in enumerate(node.inputs)
            ]
            if node.domain == DOMAIN:
                operands = [each.contiguous() for each in operands]
                result = self.host.run(node.op_type, operands, **attributes)
            else:
                result = STANDARD[node.op_type](*operands, **attributes)
            values[node.outputs[0].name] = result
        return [values[each.name] for each in self.graph.outputs]

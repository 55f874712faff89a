"""16-bit fixed point: faster, and accepted only for a model whose scores it barely moves."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import onnx_ir as ir
from torch import nn

from ctr_infer.errors import InputError
from ctr_infer.export.choices import Precision
from ctr_infer.layers.sequence.recurrent import InterestEvolution
from ctr_infer.ops import dense
from ctr_infer.ops.operator import DOMAIN
from ctr_infer.ops.registry import OPERATORS
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.schema import Group, Input
from ctr_infer.storage.arrays import Arrays

TOLERANCES: dict[Precision, float] = {"fp32": 1e-5, "int16": 1e-4}

_WIDEST_VECTOR = 16


def fixed_point_attempts(model: nn.Module) -> list[set[str]]:
    """The operators to try in int16: all that can be, and then a model's recurrences alone."""
    every = {name for name, each in OPERATORS.items() if each.int16}
    evolves = any(isinstance(m, InterestEvolution) and m.cell != "gru" for m in model.modules())
    return [every, every - {each.name for each in dense.OPERATORS.values()}] if evolves else [every]


def use_fixed_point(graph: ir.Graph, operators: Collection[str]) -> list[str]:
    """Marks the nodes of these operators, and returns those found. Functions stay in fp32."""
    nodes = [each for each in graph if each.domain == DOMAIN and each.op_type in operators]
    if not nodes:
        raise InputError(
            "--precision int16 speeds up MLPs and DIEN's attentive cells; this model has none"
        )
    for node in nodes:
        node.attributes.add(ir.AttrString("precision", "int16"))
    return sorted({node.op_type for node in nodes})


def fixed_point_cases(
    inputs: Sequence[Input], max_history: int, validation: Mapping[str, Arrays]
) -> dict[str, Arrays]:
    """Full-length requests, and the validation rows with enough candidates to use fixed point.

    With fewer candidates than lanes a recurrence stays in fp32, and passes whatever its weights.
    """
    requests = random_inputs(inputs, 8, 256, max_history, np.random.default_rng(1))
    widened = {f"{name}-widened": _with_neighbours(rows) for name, rows in validation.items()}
    return {"full-requests": requests, **widened}


def _with_neighbours(rows: Arrays) -> Arrays:
    """Each user keeps their own candidates, and gains those of the users that follow."""
    widened = dict(rows)
    for name, array in rows.items():
        if name.startswith(f"{Group.CANDIDATE}."):
            turns = range(-(-_WIDEST_VECTOR // array.shape[1]))
            widened[name] = np.concatenate([np.roll(array, -turn, 0) for turn in turns], 1)
    return widened

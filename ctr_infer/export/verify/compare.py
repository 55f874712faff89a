"""An export proves itself: onnxruntime has to give PyTorch's scores, with and without kernels."""

import json
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch
from onnxruntime import InferenceSession

from ctr_infer.export.passes.precision import TOLERANCES, Precision
from ctr_infer.layers.batch import Batch
from ctr_infer.models.model import Model
from ctr_infer.models.probe import evaluating
from ctr_infer.ops import reference_ops
from ctr_infer.runtime.replay import VerificationError, replay
from ctr_infer.runtime.session import open_session
from ctr_infer.storage.arrays import Arrays
from ctr_infer.training.device import repeatable


@torch.no_grad()
def with_scores(model: Model, cases: Mapping[str, Arrays]) -> dict[str, Arrays]:
    """Adds to each case what plain PyTorch, which shares no code with the kernels, scores."""
    # One thread: the reference is thousands of small steps, and more only wait for each other.
    one_thread = repeatable(seed=0, threads=1, device=torch.device("cpu"))
    with evaluating(model), reference_ops(), one_thread:
        return {
            name: inputs | {k: v.numpy() for k, v in model.infer(Batch.from_inputs(inputs)).items()}
            for name, inputs in cases.items()
        }


def first_outputs(model: Model, batches: Iterable[Arrays]) -> list[np.ndarray]:
    return [with_scores(model, {"": each})[""][model.outputs[0]] for each in batches]


def verify(
    graph: Path,
    operators: Collection[str],
    cases: Mapping[str, Arrays],
    scratch: Path,
    precision: Precision = "fp32",
) -> dict[str, float]:
    """The largest error of each way to run `graph`, whose fused nodes are `operators`."""
    session = open_session(graph, threads=1, fused=False)
    errors = {"unfused": _largest_error(session, cases, "without the kernel library", "fp32")}
    del session  # and its copy of the tables
    if operators:
        fused = open_session(graph, threads=1, fused=True, profile=scratch / "profile")
        check = partial(_largest_error, fused, how="with the kernel library", precision=precision)
        check(dict([next(iter(cases.items()))]))  # a profile of them all would be slow to read
        if idle := set(operators) - _operators_run(fused):
            raise VerificationError(
                f"onnxruntime did not run {', '.join(sorted(idle))} on the kernel library; "
                "reinstall ctr-infer, or export with --portable"
            )
        errors["fused"] = check(cases)
    return errors


def _largest_error(
    session: InferenceSession, cases: Mapping[str, Arrays], how: str, precision: Precision
) -> float:
    outputs = [each.name for each in session.get_outputs()]

    def run(inputs: Arrays) -> Arrays:
        return dict(zip(outputs, session.run(outputs, inputs), strict=True))

    failure = f"the exported graph, {how}, fails on the case"
    advice = "; leave out --precision int16" if precision == "int16" else ""
    return replay(run, outputs, cases, TOLERANCES[precision], failure, advice)


def _operators_run(session: InferenceSession) -> set[str]:
    """An operator without a kernel is replaced by its function's body, and never shows here."""
    events = json.loads(Path(session.end_profiling()).read_bytes())
    return {event["args"]["op_name"] for event in events if event["cat"] == "Node"}

"""Replays bundles' test vectors on onnxruntime or OpenVINO, without importing ctr_infer."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

Tensors = dict[str, np.ndarray]
Graph = tuple[list[str], Callable[[Tensors], Iterable[np.ndarray]]]  # outputs, and what gives them


def on_onnxruntime(model: Path, library: str | None) -> Graph:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if library:
        options.register_custom_ops_library(library)
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return [each.name for each in session.get_outputs()], partial(session.run, None)


def on_openvino(model: Path) -> Graph:
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = openvino.compile_model(model, "CPU", settings)
    return [each.any_name for each in compiled.outputs], lambda inputs: compiled(inputs).values()


def read_tensors(path: Path) -> Tensors:
    return {
        name: np.array(each["data"], each["type"].replace("string", "O")).reshape(each["shape"])
        for name, each in json.loads(path.read_bytes()).items()
    }


def largest_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Relative above 1, and NaN if there is any."""
    if actual.shape != expected.shape:
        return np.inf
    return (np.abs(actual - expected) / np.abs(expected).clip(min=1)).max(initial=0)


def replay(bundle: Path, load: Callable[[Path], Graph]) -> Iterator[bool]:
    tolerance = json.loads((bundle / "manifest.json").read_bytes())["tolerance"]
    for prefix in ["", "item_"] if (bundle / "item_model.onnx").exists() else [""]:
        outputs, run = load(bundle / f"{prefix}model.onnx")
        for path in sorted((bundle / f"{prefix}test_vectors").iterdir()):
            inputs = read_tensors(path)
            expected = [inputs.pop(name) for name in outputs]
            error = np.max(list(map(largest_error, run(inputs), expected)))
            print("ok" if error <= tolerance else "FAILED", f"{error:.1e}", path)
            yield error <= tolerance


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", nargs="+", type=Path)
    runtime = parser.add_mutually_exclusive_group()
    runtime.add_argument("--library", help="the path of libctr_infer_ort.so")
    runtime.add_argument("--openvino", action="store_true", help="needs --portable bundles")
    given = parser.parse_args()
    load = on_openvino if given.openvino else partial(on_onnxruntime, library=given.library)
    passed = [each for bundle in given.bundles for each in replay(bundle, load)]
    sys.exit(not all(passed) if passed else "Nothing to replay.")

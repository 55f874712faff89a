"""Runs bundles' test vectors on the CUDA provider, and prints as JSON where their nodes went.

python place.py BUNDLE...
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from provider import use_stand_in

from ctr_infer import Bundle, InputError
from ctr_infer.bench.captured import captured_runner
from ctr_infer.runtime import gpu
from ctr_infer.runtime.graph import without_empty_lists
from ctr_infer.runtime.session import open_session, runner


def cases(bundle):
    for name, inputs in bundle.test_vectors().items():
        yield name, inputs, [inputs.pop(each) for each in bundle.outputs]


def faults(run, bundle, prepare):
    """By test vector: an error, or outputs of the wrong shape."""
    found = {}
    for name, inputs, outputs in cases(bundle):
        expected = list(map(np.shape, outputs))
        try:
            if (shapes := [each.shape for each in run(prepare(inputs))]) != expected:
                found[name] = f"{shapes}, not {expected}"
        except Exception as error:
            found[name] = str(error)
    return found


def nodes_run(session):
    """The provider and type of each node that has run, by its name."""
    events = json.loads(Path(session.end_profiling()).read_bytes())
    nodes = [each for each in events if "provider" in each.get("args", ())]
    return {x["name"]: (x["args"]["provider"], x["args"]["op_name"]) for x in nodes}


def place(bundle, scratch):
    def opened(**options):
        return open_session(bundle.model_path, threads=1, fused=bundle.fused, **options)

    on_gpu, on_cpu = (opened(device=each, profile=scratch / each) for each in ("cuda", "cpu"))
    report = {
        "faults": faults(runner(on_gpu), bundle, dict),  # as in Triton
        "faults_in_ranker": faults(runner(on_gpu), bundle, without_empty_lists),
    }
    _, inputs, outputs = max(cases(bundle), key=lambda case: min(x.size for x in case[1].values()))
    runner(on_cpu)(inputs)
    nodes = nodes_run(on_gpu).values()
    report["nodes"], report["nodes_without_gpu"] = len(nodes), len(nodes_run(on_cpu))
    for side, wanted in ("gpu", gpu.CUDA), ("cpu", "CPUExecutionProvider"):
        report[side] = sorted(kind for provider, kind in nodes if provider == wanted)
    try:
        captured_runner(opened(device="cuda", capture=True), inputs, outputs)(inputs)
        report["not_captured"] = None
    except InputError as error:
        report["not_captured"] = str(error)
    return report


if __name__ == "__main__":
    use_stand_in()
    with tempfile.TemporaryDirectory() as scratch:
        placed = {each: place(Bundle(each), Path(scratch)) for each in sys.argv[1:]}
    print(json.dumps({"version": onnxruntime.__version__, "bundles": placed}))

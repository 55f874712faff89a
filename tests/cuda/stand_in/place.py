"""Runs bundles' test vectors on the CUDA provider, and prints as JSON where their nodes went.

python place.py LIBRARY BUNDLE...
"""

import json
import sys
import tempfile
from pathlib import Path

import onnxruntime

from ctr_infer import Bundle, _native
from ctr_infer.runtime import gpu, session
from ctr_infer.runtime.graph import without_empty_lists


def faults(run, bundle, prepare):
    """By test vector: an error, or outputs of the wrong shape."""
    found = {}
    for name, inputs in bundle.test_vectors().items():
        expected = [inputs.pop(each).shape for each in bundle.outputs]
        try:
            if (shapes := [each.shape for each in run(prepare(inputs))]) != expected:
                found[name] = f"{shapes}, not {expected}"
        except Exception as error:
            found[name] = str(error)
    return found


def place(bundle, scratch):
    opened = session.open_session(
        bundle.model_path, threads=1, fused=bundle.fused, device="cuda", profile=scratch / "profile"
    )
    run = session.runner(opened)
    report = {
        "faults": faults(run, bundle, dict),  # as in Triton
        "faults_in_ranker": faults(run, bundle, without_empty_lists),
    }
    events = json.loads(Path(opened.end_profiling()).read_bytes())
    nodes = [each["args"] for each in events if "provider" in each.get("args", ())]
    for side, provider in ("gpu", gpu.CUDA), ("cpu", "CPUExecutionProvider"):
        report[side] = sorted({each["op_name"] for each in nodes if each["provider"] == provider})
    return report


if __name__ == "__main__":
    library, *folders = sys.argv[1:]
    # These three would each reach for NVIDIA's own runtime.
    _native.cuda_obstacle = lambda index: ""
    gpu.ort_library = lambda cuda: library
    onnxruntime.preload_dlls = lambda: None
    with tempfile.TemporaryDirectory() as scratch:
        placed = {each: place(Bundle(each), Path(scratch)) for each in folders}
    print(json.dumps({"version": onnxruntime.__version__, "bundles": placed}))

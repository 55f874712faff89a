"""Prints as JSON what a graph of one dense layer gives, plainly and captured, for each request.

python dense.py GRAPH REQUESTS.npz
"""

import ctypes
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from provider import FOLDER, use_stand_in

from ctr_infer.bench.captured import captured_runner
from ctr_infer.runtime.session import open_session, runner

if __name__ == "__main__":
    use_stand_in()
    with tempfile.TemporaryDirectory() as scratch:
        # Another cuBLAS, loaded first as torch's may be. It knows none of the provider's handles.
        ctypes.CDLL(shutil.copy(FOLDER / "libstand_in.so", f"{scratch}/libcublas.so.11"))
    graph, stacked = Path(sys.argv[1]), np.load(sys.argv[2])
    requests = [
        dict(zip(stacked, each, strict=True)) for each in zip(*stacked.values(), strict=True)
    ]
    plain, capturing = (
        open_session(graph, threads=1, fused=True, device="cuda", capture=each)
        for each in (False, True)
    )
    runs = {"plain": runner(plain)}
    runs["captured"] = captured_runner(capturing, requests[-1], runs["plain"](requests[-1]))
    replays = ctypes.c_int.in_dll(ctypes.CDLL(FOLDER / "libstand_in.so"), "replays")
    replays.value = 0
    outputs = {name: [run(each)[0].tolist() for each in requests] for name, run in runs.items()}
    print(json.dumps(outputs | {"replays": replays.value}))

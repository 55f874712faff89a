"""What the scripts beside this one do first. LD_LIBRARY_PATH must name the stand-in's folder."""

import os
from pathlib import Path

import onnxruntime

from ctr_infer import _native
from ctr_infer.runtime import gpu

FOLDER = Path(os.environ["LD_LIBRARY_PATH"])


def use_stand_in():
    """These three would each reach for NVIDIA's own runtime."""
    _native.cuda_obstacle = lambda index: ""
    gpu.ort_library = lambda cuda: str(FOLDER / "operators.so")
    onnxruntime.preload_dlls = lambda: None

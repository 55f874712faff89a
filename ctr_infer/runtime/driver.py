"""Whether NVIDIA's driver is new enough for the CUDA that onnxruntime was built with."""

import ctypes
import re
from contextlib import suppress
from pathlib import Path

import onnxruntime

# By CUDA's major version. Its minor versions all run on the same drivers.
OLDEST_DRIVER = {12: 525, 13: 580}
KERNEL_MODULE = Path("/proc/driver/nvidia/version")


def driver_obstacle() -> str:
    """Empty if there is none, or if onnxruntime does not say what it was built with."""
    built = re.match(r"\d+", getattr(onnxruntime, "cuda_version", None) or "")
    found = driver_cuda()
    if not built or (found and found[0] >= int(built[0])):
        return ""
    major = int(built[0])
    needed = (
        f"NVIDIA driver {OLDEST_DRIVER[major]} or newer"
        if major in OLDEST_DRIVER
        else "a driver for that"
    )
    needs = f"onnxruntime {onnxruntime.__version__} is built for CUDA {major} and needs {needed}"
    if not found:
        return f"{needs}, but no driver is installed"
    advice = "Upgrade the driver"
    if found[0] == 12:
        advice += ", or install 'onnxruntime-gpu[cuda,cudnn]==1.24.*', which is built for CUDA 12"
    return f"{needs}, but this one is {_release()}for CUDA {found[0]}.{found[1]}. {advice}"


def driver_cuda() -> tuple[int, int] | None:
    """The newest CUDA that the driver runs. Asking does not start a GPU."""
    version = ctypes.c_int()
    with suppress(OSError):
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return (version.value // 1000, version.value % 1000 // 10) if version.value else None


def _release() -> str:
    """Such as `550.54.15, `. A container may not show it."""
    with suppress(OSError):
        if release := re.search(r"\s(\d{3,}(?:\.\d+)+)\s", KERNEL_MODULE.read_text()):
            return f"{release[1]}, "
    return ""

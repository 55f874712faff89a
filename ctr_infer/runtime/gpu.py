"""onnxruntime's CUDA provider, without its habit of running on the CPU when that is missing."""

import functools
import io
import re
from contextlib import redirect_stdout
from pathlib import Path

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, RuntimeException

from ctr_infer import _native
from ctr_infer.errors import InputError
from ctr_infer.runtime.driver import driver_obstacle
from ctr_infer.runtime.library import ort_library

CUDA = "CUDAExecutionProvider"
FAILURES = Fail, RuntimeError, RuntimeException


def open_on_gpu(
    model: Path | bytes,
    options: onnxruntime.SessionOptions,
    device: str,
    *,
    fused: bool,
    capture: bool,
) -> onnxruntime.InferenceSession:
    """A session on `device`, `cuda` or `cuda:N`, or an error that says why there can be none."""
    named = re.fullmatch(r"cuda(?::([0-9]{1,4}))?", device)
    if not named:
        raise InputError(f"the device must be cpu, cuda or cuda:N, not {device!r}")
    index = int(named[1] or 0)

    def refusal(reason: object) -> InputError:
        return InputError(f"cannot run on {device}: {reason}")

    if CUDA not in onnxruntime.get_available_providers():
        raise refusal("this onnxruntime has no CUDA provider; replace it with onnxruntime-gpu")
    if obstacle := driver_obstacle():
        raise refusal(obstacle)
    if (fused or _native.HAS_CUDA) and (obstacle := _native.cuda_obstacle(index)):
        raise refusal(obstacle)
    if fused:
        options.register_custom_ops_library(ort_library(cuda=True))
    complaint = _load_libraries()
    # The default, TF32, rounds the factors of matrix products to three decimal digits. Naming
    # GPU 0 would only draw a warning about plugin providers.
    settings = {"use_tf32": 0, "enable_cuda_graph": int(capture)}
    provider = CUDA, settings | ({"device_id": index} if index else {})
    try:
        session = onnxruntime.InferenceSession(model, options, [provider], enable_fallback=False)
    except FAILURES as error:
        raise refusal(error) from error
    if CUDA not in session.get_providers():
        raise refusal(
            "onnxruntime could not load its CUDA provider, which needs a driver, cuBLAS and the "
            f"libraries of onnxruntime-gpu[cuda,cudnn]. {complaint}".strip()
        )
    return session


@functools.cache
def _load_libraries() -> str:
    """Those from pip's NVIDIA packages, which are on no search path. Returns the first failure."""
    with redirect_stdout(io.StringIO()) as printed:
        onnxruntime.preload_dlls()
    return printed.getvalue().partition("\n")[0]

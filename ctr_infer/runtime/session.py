"""The one place where an onnxruntime session is made."""

from pathlib import Path

import onnxruntime

from ctr_infer.errors import InputError
from ctr_infer.runtime.library import ort_library

ERRORS_ONLY = 3


def open_session(
    model: Path | bytes, *, threads: int | None, fused: bool, profile: Path | None = None
) -> onnxruntime.InferenceSession:
    """A CPU session on `threads` threads, or on every core for `None`.

    `fused` registers our kernels, which then take the place of the graph's local functions.
    `profile` starts the name of the file that the session's `end_profiling()` writes.
    """
    if threads is not None and threads < 1:
        raise InputError(f"threads must be 1 or more, not {threads}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.log_severity_level = ERRORS_ONLY
    if fused:
        options.register_custom_ops_library(ort_library())
    if profile:
        options.enable_profiling = True
        options.profile_file_prefix = str(profile)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

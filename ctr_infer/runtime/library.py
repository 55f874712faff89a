"""Where the compiled parts of the package are."""

from pathlib import Path

from ctr_infer import _native
from ctr_infer.errors import InputError


def ort_library(*, cuda: bool = False) -> str:
    """The path to give onnxruntime's `SessionOptions.register_custom_ops_library`.

    One library has the kernels for both the CPU and CUDA. `cuda` makes it an error if this install
    has none for CUDA.
    """
    if cuda and not _native.HAS_CUDA:
        raise InputError(
            "ctr-infer was installed without the CUDA kernels; "
            "install it again with nvcc 12 or newer on the PATH"
        )
    return str(Path(_native.__file__).with_name("lib") / "libctr_infer_ort.so")

"""Where the compiled parts of the package are."""

from pathlib import Path

from ctr_infer import _native


def ort_library() -> str:
    """The path to give onnxruntime's `SessionOptions.register_custom_ops_library`."""
    return str(Path(_native.__file__).with_name("lib") / "libctr_infer_ort.so")

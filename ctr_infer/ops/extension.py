"""Compiles the torch binding on first use, against whichever torch is installed."""

import functools
import hashlib
import os
import shlex
import warnings
from pathlib import Path

import ninja
import torch
from filelock import FileLock

from ctr_infer import _native

_LIB = Path(_native.__file__).with_name("lib")
_SOURCE = _LIB / "torch" / "operators.cpp"
_KERNELS = _LIB / "libctr_core.a"


@functools.cache
def load_extension() -> bool:
    """Whether the kernels are registered with torch. Warns, once, if they cannot be."""
    try:
        _build_and_load()
    except (ImportError, OSError, RuntimeError) as error:
        warnings.warn(
            "ctr-infer could not compile its torch operators, which needs a C++ compiler, so "
            "PyTorch runs the slower reference code. Exported models are not affected. "
            f"({str(error).splitlines()[0][:200]})",
            stacklevel=2,
        )
        return False
    return True


def _build_and_load() -> None:
    from torch.utils import cpp_extension  # imports setuptools, which is slow

    identity = _SOURCE.read_bytes() + _KERNELS.read_bytes() + f"{_LIB}{torch.__version__}".encode()
    root = os.environ.get("TORCH_EXTENSIONS_DIR") or cpp_extension.get_default_build_root()
    folder = Path(root) / f"ctr_infer_{hashlib.sha256(identity).hexdigest()[:16]}"
    folder.mkdir(parents=True, exist_ok=True)

    path = os.environ.get("PATH", os.defpath)
    # cpp_extension's own lock is a file that outlives a killed process, and would then block
    # every later build. The system releases this one, so under it that file can only be stale.
    with FileLock(folder / "build.lock"):
        (folder / "lock").unlink(missing_ok=True)
        os.environ["PATH"] = os.pathsep.join([path, ninja.BIN_DIR])
        try:
            cpp_extension.load(
                "ctr_infer_torch",
                [str(_SOURCE)],
                extra_cflags=["-O2", "-DTORCH_TARGET_VERSION=0x020b000000000000"],
                extra_include_paths=[str(_LIB)],
                extra_ldflags=[shlex.quote(str(_KERNELS))],
                build_directory=str(folder),
                is_python_module=False,
            )
        finally:
            os.environ["PATH"] = path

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
_WITH_CUDA = _native.HAS_CUDA and torch.version.cuda is not None
_ARCHIVES = [
    _LIB / f"lib{name}.a"
    for name in (["ctr_cuda", "ctr_core", "cudart_static"] if _WITH_CUDA else ["ctr_core"])
]


@functools.cache
def load_extension() -> bool:
    """Whether the kernels are registered with torch. Warns, once, if they cannot be."""
    try:
        build_and_load()
    except (ImportError, OSError, RuntimeError) as error:
        warnings.warn(
            "ctr-infer could not compile its torch operators, which needs a C++ compiler, so "
            "PyTorch runs the slower reference code. Exported models are not affected. "
            f"({str(error).splitlines()[0][:200]})",
            stacklevel=2,
        )
        return False
    return True


def build_and_load() -> None:
    """As `load_extension`, but a failure raises, with all that the compiler said."""
    from torch.utils import cpp_extension  # imports setuptools, which is slow

    parts = [*sorted(_SOURCE.parent.iterdir()), *_ARCHIVES]
    identity = b"".join(map(Path.read_bytes, parts)) + f"{_LIB}{torch.__version__}".encode()
    root = os.environ.get("TORCH_EXTENSIONS_DIR") or cpp_extension.get_default_build_root()
    folder = Path(root) / f"ctr_infer_{hashlib.sha256(identity).hexdigest()[:16]}"
    folder.mkdir(parents=True, exist_ok=True)

    compiling = ["-O2", "-DTORCH_TARGET_VERSION=0x020b000000000000"]
    linking = [shlex.quote(str(archive)) for archive in _ARCHIVES]
    if _WITH_CUDA:
        # Not cpp_extension's `with_cuda`, which needs a toolkit. Our CUDA runtime stays private,
        # so that it need not be the version that torch brings.
        compiling += ["-DUSE_CUDA"]
        linking += ["-Wl,--exclude-libs,ALL", "-ltorch_cuda", "-ldl", "-lrt", "-pthread"]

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
                extra_cflags=compiling,
                extra_include_paths=[str(_LIB)],
                extra_ldflags=linking,
                build_directory=str(folder),
                is_python_module=False,
            )
        finally:
            os.environ["PATH"] = path

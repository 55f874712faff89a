"""Skips for the tests that run our kernels on torch's GPU tensors."""

import pytest
import torch

from ctr_infer import _native

OBSTACLE = _native.cuda_obstacle() or ("" if torch.cuda.is_available() else "torch has no CUDA")
needs_gpu = pytest.mark.skipif(bool(OBSTACLE), reason=f"needs a GPU: {OBSTACLE}")
on_gpu = pytest.param("cuda", marks=needs_gpu)

"""Each fused operator, beside the plain PyTorch that defines it."""

from ctr_infer.ops.backend import reference_ops

__all__ = ["reference_ops"]

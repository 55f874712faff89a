"""Timings on a GPU, which `tools/gpu-check` takes. Each module lists its contenders."""

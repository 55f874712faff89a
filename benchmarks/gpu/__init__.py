"""Timings on a GPU, which `tools/gpu-check` takes. docs/benchmarks.md gives the method."""

"""Comparisons with other libraries and runtimes. docs/benchmarks.md says how to run them."""

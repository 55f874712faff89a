"""Benchmarks of the feature-interaction models. docs/benchmarks.md has their results."""

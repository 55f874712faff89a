"""Benchmarks of the feature-interaction models. docs/tables.md has their commands and results."""

"""Benchmarks of `ctr-serve`, on loopback, and of the memory that scoring takes."""

"""Judges bundles on a later file, beside counting. Nothing here imports torch."""

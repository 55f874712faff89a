"""Metrics on numpy arrays, for training and for bundles alike. Nothing here imports torch."""

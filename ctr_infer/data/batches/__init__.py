"""Prepared rows as batches of requests: histories, sampled negatives and shuffling."""

"""The parts that models are made of, one idea to a file."""

from ctr_infer.layers.sequence.recurrent import GRU, InterestEvolution

__all__ = ["GRU", "InterestEvolution"]

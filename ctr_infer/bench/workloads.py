"""The shapes of request that the benchmarks time."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    name: str
    users: int
    candidates: int
    steps: int
    embedding_dim: int = 18  # of the model that is trained for it, where none is given


WORKLOADS = {
    each.name: each
    for each in (
        Workload("request", 1, 256, 100),
        Workload("short", 1, 256, 50),
        Workload("wide", 1, 256, 100, embedding_dim=54),
        Workload("long", 1, 256, 1000),
        Workload("batched", 32, 256, 100),
        Workload("rows", 256, 1, 100),
        Workload("single", 1, 1, 100),
    )
}

"""The headline ratios, on one thread: against the stock graph, an earlier release and peers.

    python -m benchmarks.speedups RELEASE [SECONDS]

benchmarks/released.py says how to make RELEASE. With CTR_INFER_ISA=avx2 both releases' kernels
keep to AVX2, while onnxruntime's own still use all that the CPU has.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.released import Release
from benchmarks.report import print_markdown
from benchmarks.tables import latency as tables
from benchmarks.trained import trained_bundle
from ctr_infer.bench import latency
from ctr_infer.bench.timing import Contender, alternate, machine
from ctr_infer.bench.workloads import WORKLOADS

FULL, SEARCHED = "DIEN", "DIEN, `search=16`"
# For each workload: our contender, and what it is measured against.
DIEN_RATIOS = {
    "request": [
        (FULL, "released"),
        (FULL, f"stock graph of {FULL}"),
        (SEARCHED, f"stock graph of {FULL}"),
        (SEARCHED, f"stock graph of {SEARCHED}"),
    ],
    "long": [(FULL, "released"), (SEARCHED, "released")],
    "rows": [(FULL, "released")],
}
Row = list[str]


def rows(
    workload: str, contenders: dict[str, Contender], pairs: list[tuple[str, str]], seconds: float
) -> Iterator[Row]:
    times = alternate({name: contenders[name] for pair in pairs for name in pair}, seconds)
    cells = {name: f"{each.median_ms:.3f} ({each.p99_ms:.3f})" for name, each in times.items()}
    for ours, theirs in pairs:
        ratio = times[theirs].median_ms / times[ours].median_ms
        yield [workload, ours, cells[ours], theirs, cells[theirs], f"{ratio:.2f}x"]


def dien_contenders(workload: str, release: Release) -> dict[str, Contender]:
    """Each model has weights of its own, and must agree with its own stock graph."""
    released = release.dien()
    requests = latency.random_requests(released, WORKLOADS[workload])
    found = {"released": latency.session_serving(release.session(released.model_path), requests)}
    for name, bundle in (FULL, trained_bundle("dien")), (SEARCHED, trained_bundle("dien-search")):
        requests = latency.random_requests(bundle, WORKLOADS[workload])
        forms = latency.graph_contenders(bundle, requests, threads=1)
        latency.largest_difference(forms, 1e-5)
        found |= {name: forms["fused"], f"stock graph of {name}": forms["stock"]}
    return found


@torch.no_grad()
def table_contenders(model: str, release: Release) -> dict[str, Contender]:
    roles = {column.name: column.role.value for column in tables.SCHEMA.columns}
    released = release.session(release.table_graph(model, roles, tables.IDS))
    found = tables.contenders(model)
    found[model] = found.pop("ctr-infer")
    return found | {"released": latency.session_serving(released, tables.random_requests())}


def every_row(release: Release, seconds: float) -> Iterator[Row]:
    for workload, pairs in DIEN_RATIOS.items():
        yield from rows(f"*{workload}*", dien_contenders(workload, release), pairs, seconds)
    for model in "deepfm", "dcn":
        found = table_contenders(model, release)
        pairs = [(model, name) for name in found if name != model]
        yield from rows(f"{tables.CANDIDATES} candidates", found, pairs, seconds)


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(", ".join(machine().values()), "\n")
    header = ["Workload", "Ours", "Median (p99), ms", "Against", "Median (p99), ms", "Ratio"]
    seconds = float(sys.argv[2]) if sys.argv[2:] else 3
    print_markdown(header, every_row(Release(Path(sys.argv[1])), seconds))

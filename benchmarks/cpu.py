"""Every CPU contender on every workload, on one thread. Draws the README's chart.

Arguments, if any, name the workloads to run.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import torch
from matplotlib.figure import Figure

from benchmarks import contenders
from benchmarks.report import RESULTS, print_markdown
from benchmarks.trained import trained_bundle, trained_run
from ctr_infer.bench import latency
from ctr_infer.bench.timing import Latency, alternate, machine
from ctr_infer.bench.workloads import WORKLOADS, Workload
from ctr_infer.runtime.session import open_session

CHART = Path("docs/images/latency.png")
SECONDS = 2
LABELS = {
    "deepctr": "DeepCTR-Torch",
    "rechub": "torch-rechub",
    "stock": "onnxruntime, stock graph",
    "pytorch": "PyTorch eager, our model",
    "openvino": "OpenVINO, our graph",
    "unfused": "onnxruntime, our graph",
    "fused": "ctr-infer",
    "int16": "ctr-infer, int16",
    "search": "ctr-infer, search=16",
}
Results = dict[str, Latency]


def measure(workload: Workload) -> Results:
    name = "dien-wide" if workload.name == "wide" else "dien"
    bundle = trained_bundle(name)
    requests = latency.random_requests(bundle, workload)
    timed = latency.graph_contenders(bundle, requests, threads=1) | {
        "pytorch": contenders.pytorch(trained_run(name), requests),
        "openvino": contenders.on_openvino(bundle, requests),
    }
    latency.largest_difference(timed, 1e-5)
    int16 = open_session(trained_bundle(name, "int16").model_path, threads=1, fused=True)
    timed["int16"] = latency.session_serving(int16, requests)
    latency.largest_difference(timed, 1e-4)
    if workload.name != "wide":  # another model, so there are no scores to compare
        searched = open_session(trained_bundle("dien-search").model_path, threads=1, fused=True)
        timed["search"] = latency.session_serving(searched, requests)
    # These two are other networks of the same size, so there are no scores to compare.
    timed["rechub"] = contenders.torch_rechub(bundle.schema, workload.embedding_dim, requests)
    if workload.users * workload.candidates > 1:  # it fails on a batch of one row
        timed["deepctr"] = contenders.deepctr_torch(bundle.schema, workload.embedding_dim, requests)
    return alternate(timed, SECONDS)


def print_table(results: dict[str, Results]) -> None:
    def cell(each: Latency | None) -> str:
        return f"{each.median_ms:.3g} ({each.p99_ms:.3g})".replace("e+03", "k") if each else ""

    def ratio(title: str, slow: list[str], fast: str) -> list[str]:
        ratios = (
            min(r[name].median_ms for name in slow) / r[fast].median_ms for r in results.values()
        )
        return [f"**{title}**", *(f"**{each:.1f}x**" for each in ratios)]

    rows = [
        [label, *(cell(r.get(name)) for r in results.values())] for name, label in LABELS.items()
    ]
    rows += [
        ratio("Against stock", ["stock"], "fused"),
        ratio("int16 against stock", ["stock"], "int16"),
        ratio(
            "Against the fastest other on our graph", ["unfused", "openvino", "pytorch"], "fused"
        ),
    ]
    print_markdown(["Median (p99), ms", *results], rows)


def draw(request: Results) -> None:
    names = sorted(request, key=lambda name: request[name].median_ms)
    figure = Figure(figsize=(7.5, 3.2), dpi=130, layout="constrained")
    axes = figure.subplots()
    colours = ["#1f6feb" if name in ("fused", "int16", "search") else "#afb8c1" for name in names]
    bars = axes.barh(
        [LABELS[n] for n in names], [request[n].median_ms for n in names], color=colours
    )
    axes.bar_label(bars, fmt="{:.1f} ms", padding=3)
    axes.set_title("DIEN: 256 candidates, 100 events, one CPU thread", loc="left")
    axes.margins(x=0.12)
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.savefig(CHART)


if __name__ == "__main__":
    torch.set_num_threads(1)
    measured = {name: measure(WORKLOADS[name]) for name in sys.argv[1:] or WORKLOADS}
    plain = {w: {name: asdict(each) for name, each in r.items()} for w, r in measured.items()}
    (RESULTS / "cpu.json").write_text(json.dumps(machine() | {"results": plain}, indent=2))
    print(machine(), "\n")
    print_table(measured)
    if "request" in measured:
        draw(measured["request"])

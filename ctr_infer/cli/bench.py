"""`ctr-bench`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Argument, Option

import ctr_infer
from ctr_infer.bench.workloads import WORKLOADS, Workload
from ctr_infer.cli.command import comma_separated, run_command
from ctr_infer.cli.terminal import Terminal, print_table
from ctr_infer.errors import InputError

USUAL = "request,short,rows,single"
LEGEND = {
    "stock": "standard operators, the history repeated for each candidate",
    "unfused": "model.onnx as it is, which computes the user once",
    "fused": "model.onnx with the kernel library",
    "graph": "model.onnx, which gives the users' vectors",
    "captured": "the same as one CUDA graph, with the copies to the GPU and back",
    "ranker": "Ranker.score, from raw ids",
    "retriever": "Retriever.top, from raw ids to the best N items",
}


def command(
    bundle: Annotated[
        Path | None,
        Argument(metavar="[BUNDLE]", help="By default, a DIEN trained on the synthetic log."),
    ] = None,
    workload: Annotated[
        str | None,
        Option(metavar="A,B", help=f"From {', '.join(WORKLOADS)}; or all. By default {USUAL}."),
    ] = None,
    candidates: Annotated[int | None, Option(metavar="N", help="Time your own shape.")] = None,
    history: Annotated[int | None, Option(metavar="T", help="Time your own shape.")] = None,
    search: Annotated[int, Option(metavar="K", min=0, help="For the default DIEN.")] = 0,
    threads: Annotated[int, Option(metavar="N", help="For each contender.")] = 1,
    device: Annotated[str, Option(metavar="NAME", help="cpu, cuda or cuda:N.")] = "cpu",
    seconds: Annotated[float, Option(metavar="S", min=0.01, max=3600, help="For each figure.")] = 1,
    as_json: Annotated[bool, Option("--json", help="Print JSON, not a table.")] = False,
) -> None:
    """Measure a bundle's latency, and a ranker's against the same model in standard operators."""
    if bundle and search:
        raise InputError("a bundle's search is fixed in training; leave out --search or the bundle")
    workloads = _workloads(workload, candidates, history, own_bundle=bundle is not None)

    from ctr_infer.bench.latency import measure
    from ctr_infer.bench.timing import machine

    results = []
    with TemporaryDirectory() as scratch, Terminal() as terminal:
        for each in workloads:
            folder = bundle or Path(scratch, str(each.embedding_dim))
            if not bundle and not folder.exists():
                terminal.begin("Training DIEN on the synthetic log")
                settings = {"embedding_dim": each.embedding_dim, "search": search}
                options = ctr_infer.TrainingOptions(epochs=1)  # only this loads torch
                ctr_infer.train_and_export("dien", folder, settings=settings, options=options)
            terminal.begin(f"Timing {each.name}")
            results.append(measure(folder, each, threads=threads, device=device, seconds=seconds))
    report = {**machine(), "device": device, "threads": threads, "results": results}
    print(json.dumps(report, indent=2)) if as_json else _print(report)


def _workloads(
    names: str | None, candidates: int | None, history: int | None, *, own_bundle: bool
) -> list[Workload]:
    usual = WORKLOADS["request"]
    # A bundle has one width, so `wide` would only repeat `request` under another name.
    offered = {
        n: w
        for n, w in WORKLOADS.items()
        if not own_bundle or w.embedding_dim == usual.embedding_dim
    }
    shape = {k: v for k, v in {"candidates": candidates, "steps": history}.items() if v is not None}
    chosen = [replace(usual, name="custom", **shape)] if shape else []
    names = ",".join(offered) if names == "all" else names or ("" if shape else USUAL)
    for name in comma_separated(names):
        if name not in offered:
            raise InputError(
                f"there is no workload {name!r} here; choose from {', '.join(offered)}"
            )
        chosen.append(offered[name])
    return chosen or [usual]


def _print(report: dict[str, Any]) -> None:
    results = report["results"]
    contenders = [name for name in LEGEND if any(name in each["latency"] for each in results)]
    ratios = ["vs stock", "vs unfused", "raw ids"] if "stock" in contenders else []
    rows = []
    for result in results:
        times = [result["latency"].get(name) for name in contenders]
        row = [str(result[key]) for key in ("workload", "users", "candidates", "history")]
        row += [f"{t['median_ms']:.3f} ({t['p99_ms']:.3f})" if t else "" for t in times]
        if ratios:
            overhead = result["ranker_overhead"]
            row += [f"{ratio:.1f}x" for ratio in result["speedup"].values()]
            row.append("" if overhead is None else f"{overhead:+.0%}")
        rows.append(row)
    gpu = "" if report["device"] == "cpu" else f"{report['device']} with "
    print(
        f"Median (p99) milliseconds on {gpu}{report['cpu']}, {report['instruction_set']}, "
        f"onnxruntime {report['onnxruntime']}, {report['threads']} thread(s)\n"
    )
    print_table(["workload", "U", "N", "T", *contenders, *ratios], rows)
    print(*(f"{name:10} {LEGEND[name]}" for name in contenders), sep="\n")
    for reason in dict.fromkeys(filter(None, (each["not_captured"] for each in results))):
        print(f"\nThis graph cannot be captured as a CUDA graph: {reason}")


def main(arguments: Sequence[str] | None = None) -> None:
    run_command("ctr-bench", command, arguments)


if __name__ == "__main__":
    main()

"""DIN, and DIEN with MLP attention, against their stock graphs on the request workload."""

from benchmarks.report import print_markdown
from benchmarks.trained import trained_bundle
from ctr_infer.bench.latency import measure
from ctr_infer.bench.workloads import WORKLOADS


def row(name: str) -> list[str]:
    result = measure(trained_bundle(name).folder, WORKLOADS["request"], seconds=2)
    times = (result["latency"][each]["median_ms"] for each in ("stock", "unfused", "fused"))
    return [name, *(f"{each:.2f}" for each in times), f"{result['speedup']['stock']:.1f}x"]


if __name__ == "__main__":
    print_markdown(
        ["Median, ms", "stock", "unfused", "fused", "Against stock"], map(row, ["din", "dien-mlp"])
    )

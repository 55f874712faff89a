"""Where benchmarks find data and keep results, and how they print tables for the docs."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import ctr_infer
from ctr_infer import DataOptions


def code_digest(*folders: str | Path) -> str:
    """Changes with any source file or library in those folders."""
    digest = hashlib.sha256()
    for folder in folders:
        for path in sorted(Path(folder).rglob("*")):
            if path.suffix in (".py", ".so", ".dylib"):
                digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


CODE = code_digest(*sorted(ctr_infer.__path__), Path(__file__).parent)
# Named after the code, so that nothing which other code trained or exported is found again.
RESULTS = Path("build/benchmarks", CODE)


def real_data() -> Path:
    if not os.environ.get("CTR_TEST_DATA"):
        raise SystemExit("Set CTR_TEST_DATA to the folder of data sets; see docs/benchmarks.md.")
    return Path(os.environ["CTR_TEST_DATA"])


def beauty_samples() -> DataOptions:
    folder = real_data() / "amazon-beauty"
    return DataOptions(
        data=folder / "train.tsv", valid=folder / "valid.tsv", test=folder / "test.tsv"
    )


def beauty_log() -> DataOptions:
    return DataOptions(data=real_data() / "amazon-beauty" / "events.csv")


def is_table_model(name: str) -> bool:
    """Whether it can learn from Criteo's columns. `youtube-ranker` needs a watch time."""
    from ctr_infer.models import MODELS  # which imports torch

    return ".tabular." in MODELS[name].__module__ and name != "youtube-ranker"


def print_markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("|", " | ".join(header), "|")
    print("|---|" + "--:|" * (len(header) - 1))
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()

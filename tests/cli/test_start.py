"""Help and usage errors come before any slow import."""

import subprocess
import sys

import pytest

from ctr_infer.cli.model_list import STORED

WITHOUT_SLOW_IMPORTS = """
import sys, importlib
slow = "torch", "onnx", "onnxruntime", "duckdb", "scipy", "matplotlib", "rich.progress"
sys.modules.update(dict.fromkeys(slow))
importlib.import_module(f"ctr_infer.cli.{sys.argv[1]}").main(sys.argv[2:])
"""
COMMANDS = ("bench", "eval", "export", "index", "retrieve", "score", "serve", "train")
MISSPELT = (
    "train --model dien --data evnts.csv",
    "export --model dien --data evnts.csv",
    "eval dien --data evnts.csv",
    "score dien evnts.csv",
    "index dien --items evnts.csv",
)


@pytest.mark.parametrize(
    ("line", "status", "text"),
    [
        *((f"{name} --help", 0, "Usage:") for name in COMMANDS),
        *((line, 1, "There is no file evnts.csv") for line in MISSPELT),
        ("export --help", 0, "embedding_dim="),
        ("train", 1, "dien, din"),
        ("export --precision int4", 2, "int16"),
    ],
)
def test_the_answer_needs_no_slow_import(line, status, text, tmp_path):
    command = [sys.executable, "-c", WITHOUT_SLOW_IMPORTS, *line.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, text in done.stdout + done.stderr) == (status, True), done.stderr


def test_the_stored_list_of_models_is_current():
    """In a new process, as other tests register models."""
    script = "from ctr_infer.cli.model_list import *; print(describe_models(), end='')"
    fresh = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert STORED.read_text() == fresh, "run `tools/refresh-docs reference`"

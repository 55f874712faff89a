"""The torch binding is compiled on the user's machine, where much can be missing."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

PROGRAM = """
import torch
from ctr_infer.layers import GRU
from ctr_infer.ops.extension import load_extension
for _ in range(2):
    states = GRU(2, 3)(torch.ones(1, 4, 2), torch.tensor([4]))
print(load_extension(), tuple(states.shape))
"""


def run(cache, **environment):
    environment = os.environ | {"TORCH_EXTENSIONS_DIR": str(cache), **environment}
    command = [sys.executable, "-W", "always::UserWarning", "-c", PROGRAM]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)


def test_it_builds_outside_an_activated_environment_and_after_a_killed_build(tmp_path):
    tools = tmp_path / "bin"  # a compiler, but no ninja
    tools.mkdir()
    for name in "c++", "as", "ld":
        (tools / name).symlink_to(Path(shutil.which(name)).resolve())
    cache = tmp_path / "a cäche"
    assert run(cache, PATH=str(tools)).stdout == "True (1, 4, 3)\n"

    (folder,) = cache.iterdir()
    (folder / "lock").touch()
    assert run(cache).stdout == "True (1, 4, 3)\n"


def test_without_a_compiler_the_reference_runs_and_says_so_once(tmp_path):
    result = run(tmp_path, CXX="no-such-compiler")
    assert result.stdout == "False (1, 4, 3)\n"
    assert result.stderr.count("needs a C++ compiler") == 1

"""The documented serving install, in a fresh environment with no compiler on its path."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest

import ctr_infer
from ctr_infer import _native

ROOT = Path(__file__).parents[2]
MOST_BYTES = 300e6
USE = """
import importlib.util, json, pathlib, sys
import numpy as np
from ctr_infer import Ranker, Retriever
from ctr_infer.runtime.index import ClusteredIndex

assert not importlib.util.find_spec("torch")
Ranker(sys.argv[1])
assert f"{sys.prefix}/lib" in next(m for m in open("/proc/self/maps") if "libctr_infer_ort" in m)
vectors = np.eye(4, dtype="f")
assert ClusteredIndex(vectors, vectors, np.arange(4), 1).search(vectors[2], 1)[0] == [2]
print(json.dumps(Retriever(sys.argv[2]).top(**json.loads(sys.argv[3]))[0]))
"""


def pack_the_installed_build(folder):
    """A wheel of this source, and of what CMake has installed. To compile one takes minutes."""
    installed = distribution("ctr-infer")
    info = f"ctr_infer-{installed.version}.dist-info"
    tag = re.search("Tag: (.*)", installed.read_text("WHEEL"))[1]
    source, built = Path(ctr_infer.__file__).parent, Path(_native.__file__)
    files = {path.relative_to(source): path for path in source.rglob("*.py")}
    compiled = [built, *built.with_name("lib").rglob("*.*")]
    files |= {path.relative_to(built.parent): path for path in compiled}
    with zipfile.ZipFile(folder / f"ctr_infer-{installed.version}-{tag}.whl", "w") as wheel:
        for name, path in files.items():
            wheel.write(path, f"ctr_infer/{name}")
        for name in "METADATA", "WHEEL", "entry_points.txt":
            wheel.writestr(f"{info}/{name}", installed.read_text(name))
        wheel.writestr(f"{info}/RECORD", "".join(f"{name},,\n" for name in wheel.namelist()))


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Its folder. CTR_TEST_WHEEL names a wheel from `make wheel`, to test that one."""
    folder = tmp_path_factory.mktemp("install")
    if wheel := os.environ.get("CTR_TEST_WHEEL"):
        shutil.copy(wheel, folder)
    else:
        pack_the_installed_build(folder)
    shutil.copy(ROOT / "requirements-serving.txt", folder)
    (line,) = re.findall(
        "^pip .*--no-deps.*$", (ROOT / "docs/serving.md").read_text(), re.MULTILINE
    )
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    settings = {"PIP_CONSTRAINT": ROOT / "constraints.txt", "PIP_ONLY_BINARY": ":all:"}
    variables = os.environ | settings | {"PATH": folder / "venv/bin", "PYTHONPATH": ""}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    subprocess.run(line, shell=True, check=True, cwd=folder, env=variables)
    yield folder / "venv"
    shutil.rmtree(folder)


def stored_answer(folder):
    return json.loads(folder.with_suffix(".json").read_text())


def test_it_is_small(environment):
    sizes = [512 * path.lstat().st_blocks for path in environment.rglob("*")]
    print(f"The serving install takes {sum(sizes) / 1e6:.0f} MB.")
    assert sum(sizes) < MOST_BYTES


def test_it_ranks_on_the_kernels_and_retrieves_without_torch(environment, stored_bundle):
    answer = stored_answer(stored_bundle("sdm"))
    arguments = stored_bundle("dien"), stored_bundle("sdm"), json.dumps(answer["request"])
    command = [environment / "bin/python", "-c", USE, *arguments]
    assert json.loads(subprocess.check_output(command, cwd=environment, env={})) == answer["items"]


def test_it_serves(environment, serving, stored_bundle):
    answer, start = stored_answer(stored_bundle("dien")), [environment / "bin/ctr-serve"]
    with serving(stored_bundle("dien"), start=start, cwd=environment, env={}) as server:
        scores = server.ask("/score", answer["request"]).json["scores"]
    np.testing.assert_allclose(scores, answer["scores"], atol=1e-5)


def test_it_asks_for_the_versions_that_the_package_does():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extra = set(project["optional-dependencies"]["serve"])
    wanted = set((ROOT / "requirements-serving.txt").read_text().splitlines()[1:])
    assert extra <= wanted <= extra | {each.partition(";")[0] for each in project["dependencies"]}

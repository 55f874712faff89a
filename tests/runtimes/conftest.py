"""The clients in tools/clients, each on its own runtime, which is installed on first use."""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnxruntime
import pytest
from filelock import FileLock

from ctr_infer import _native, ort_library
from ctr_infer.storage.arrays import save_arrays

ROOT = Path(__file__).parents[2]
INSTALLS = ROOT / "build/runtimes"
OLDEST = "onnxruntime==1.24.1"  # the first 1.24 that was released
OLDEST_GPU = OLDEST.replace("==", "-gpu==")
OPENVINO = re.search(r"openvino==\S+", (ROOT / "benchmarks/peers.txt").read_text())[0]

PYTHON = sys.executable, "tools/clients/replay.py"
CPP = ("build/client/replay",)
INSTALLED_LIBRARY = "build/installed/lib/libctr_infer_ort.so"


@dataclass(frozen=True)
class Client:
    runtime: str  # as docs/runtimes.md names it
    command: tuple[str, ...]
    needs: str | None = None

    @property
    def environment(self):
        paths = [str(INSTALLS / self.needs)] if self.needs in (OLDEST, OLDEST_GPU, OPENVINO) else []
        paths += filter(None, [os.environ.get("PYTHONPATH")])
        return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}

    def replay(self, *bundles):
        """The finished process, with `verdicts`: `ok` or `FAILED` for each test vector's path."""
        process = subprocess.run(
            [*self.command, *bundles],
            cwd=ROOT,
            env=self.environment,
            capture_output=True,
            text=True,
        )
        lines = re.findall(r"^(ok|FAILED) \S+ (.*)$", process.stdout, re.MULTILINE)
        process.verdicts = {Path(path): verdict for verdict, path in lines}
        return process


CLIENTS = {
    "newest": Client("onnxruntime", PYTHON),
    "newest-library": Client("onnxruntime", (*PYTHON, "--library", ort_library())),
    "oldest": Client("onnxruntime 1.24", PYTHON, OLDEST),
    "oldest-library": Client("onnxruntime 1.24", (*PYTHON, "--library", ort_library()), OLDEST),
    "cpp": Client("C++", CPP, "cpp"),
    "cpp-library": Client("C++", (*CPP, "--library", INSTALLED_LIBRARY), "cpp"),
    "node": Client("Node", ("node", "tools/clients/replay.mjs"), "node"),
    "openvino": Client("OpenVINO", (*PYTHON, "--openvino"), OPENVINO),
}

STAND_IN = ROOT / "tests/cuda/stand_in"
CUDA_PROVIDER = "capi/libonnxruntime_providers_cuda.so"
ON_STAND_IN = {
    "newest-cuda": Client("onnxruntime", (sys.executable,)),
    "oldest-cuda": Client("onnxruntime 1.24", (sys.executable,), OLDEST_GPU),
}


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


def install(what):
    if what == "cpp":
        require("micromamba", "cmake", "ninja", "c++")
        subprocess.run(["tools/check-native", "installed"], cwd=ROOT, check=True)
    elif what == "node":
        require("node", "npm")
        npm = "npm install --ignore-scripts --no-audit --no-fund"
        subprocess.run(npm.split(), cwd=ROOT / "tools/clients", check=True)
    elif not (INSTALLS / what).exists():
        # Without dependencies: numpy is here already, and OpenVINO's other one is its telemetry.
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        with tempfile.TemporaryDirectory(dir=INSTALLS) as scratch:
            subprocess.run([*pip, "--target", f"{scratch}/whole", what], check=True)
            Path(scratch, "whole").rename(INSTALLS / what)


@pytest.fixture(scope="session")
def client_of(tmp_path_factory):
    """`client_of(name)` is ready to run. Parallel workers share one install of each runtime."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    INSTALLS.mkdir(parents=True, exist_ok=True)

    @functools.cache
    def client_of(name):
        client = (CLIENTS | ON_STAND_IN)[name]
        if needs := client.needs:
            with FileLock(INSTALLS / "lock"):
                if not (shared / needs).exists():
                    install(needs)
                    (shared / needs).touch()
        return client

    return client_of


@pytest.fixture(params=CLIENTS)
def client(request, client_of):
    return client_of(request.param)


@pytest.fixture(scope="session")
def stand_in(client_of, shared):
    """The folder of a stand-in CUDA runtime, and of our library linked against it."""
    newest = Path(onnxruntime.__file__).parent / CUDA_PROVIDER
    if not (_native.HAS_CUDA and newest.exists()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs nvcc and onnxruntime-gpu")
    client_of("oldest-cuda")
    oldest = INSTALLS / OLDEST_GPU / "onnxruntime" / CUDA_PROVIDER
    arguments = Path(ort_library()).parent, newest, oldest
    return shared(
        "stand-in", lambda out: subprocess.run([STAND_IN / "build", out, *arguments], check=True)
    )


@pytest.fixture(params=ON_STAND_IN)
def on_stand_in(request, client_of, stand_in):
    """`on_stand_in(script, *arguments)` is what that prints, with the real CUDA provider."""
    client = client_of(request.param)

    def on_stand_in(script, *arguments):
        environment = client.environment | {"LD_LIBRARY_PATH": str(stand_in)}
        command = [*client.command, STAND_IN / script, *arguments]
        return subprocess.check_output(command, env=environment, text=True)

    on_stand_in.is_oldest = bool(client.needs)
    return on_stand_in


@pytest.fixture
def placed(on_stand_in):
    """`placed(folders)` says by name what the provider did with each."""

    def placed(folders):
        report = json.loads(on_stand_in("place.py", *folders.values()))
        assert report["version"].startswith("1.24.") == on_stand_in.is_oldest
        return dict(zip(folders, report["bundles"].values(), strict=True))

    return placed


@pytest.fixture
def write_bundle(tmp_path):
    """`write_bundle(graph, cases)` writes as much of a bundle as a client reads."""

    def write_bundle(graph, cases, prefix=""):
        folder = tmp_path / "a bündle"
        folder.mkdir(exist_ok=True)
        (folder / "manifest.json").write_text(json.dumps({"tolerance": 1e-5}))
        onnx.save(graph, folder / f"{prefix}model.onnx")
        save_arrays(folder / f"{prefix}test_vectors", cases)
        return folder

    return write_bundle


@pytest.fixture(scope="session")
def page():
    return (ROOT / "docs/runtimes.md").read_text()

"""What happens where CUDA is asked for and cannot run. These need no GPU, and hide any there is."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnxruntime import InferenceSession

from ctr_infer import Ranker, _native, ort_library
from ctr_infer.errors import InputError
from ctr_infer.runtime import driver, gpu, graph, session
from ctr_infer.runtime.session import runner

ROOT = Path(__file__).parents[2]


def run_without_gpu(*arguments):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("name", ["score", "bench"])
def test_a_command_says_why_it_cannot_use_cuda(name, bundle_of, small_log, tmp_path):
    own = [small_log, "--out", tmp_path / "scores.csv"] if name == "score" else []
    command = ["-m", f"ctr_infer.cli.{name}", bundle_of("dien").folder, *own, "--device", "cuda"]
    result = run_without_gpu(*command)
    assert result.returncode != 0
    assert "cannot run on cuda: " in result.stderr
    assert "Traceback" not in result.stderr
    assert not result.stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("device", "message"),
    [("gpu", "must be cpu, cuda or cuda:N"), ("cuda:-1", "cuda:N"), ("cuda:999", "cannot run on")],
)
def test_a_device_that_does_not_exist_is_refused(bundle_of, device, message):
    with pytest.raises(InputError, match=message):
        Ranker(bundle_of("dien").folder, device=device)


def test_onnxruntime_without_the_provider_is_named(bundle_of, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(InputError, match="onnxruntime-gpu"):
        Ranker(bundle_of("dien").folder, device="cuda")


@pytest.fixture
def built_for(monkeypatch, tmp_path):
    """`built_for(cuda, driver_cuda)` plays an onnxruntime-gpu, and the driver that it meets."""

    def built_for(cuda, driver_cuda):
        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [gpu.CUDA])
        monkeypatch.setattr(onnxruntime, "__version__", "1.32.0")
        monkeypatch.setattr(onnxruntime, "cuda_version", cuda)
        monkeypatch.setattr(driver, "driver_cuda", lambda: driver_cuda)
        monkeypatch.setattr(driver, "KERNEL_MODULE", tmp_path / "version")
        monkeypatch.setattr(_native, "cuda_obstacle", lambda index: "the next obstacle")
        with pytest.raises(InputError) as refusal:
            session.open_session(b"", threads=1, fused=True, device="cuda")
        return str(refusal.value).removeprefix("cannot run on cuda: ")

    return built_for


def test_a_driver_that_is_too_old_is_refused_with_both_versions(built_for, tmp_path):
    needs = "onnxruntime 1.32.0 is built for CUDA 13 and needs NVIDIA driver 580 or newer, but "
    assert built_for("13.0", None) == needs + "no driver is installed"
    assert built_for("13.0", (12, 4)).startswith(needs + "this one is for CUDA 12.4. Upgrade")
    (tmp_path / "version").write_text(
        "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue Mar  5 22:23:56 UTC 2024\n"
        "GCC version:  gcc version 12.3.0 (Ubuntu 12.3.0-1ubuntu1~22.04)\n"
    )
    refusal = built_for("13.0", (12, 4))
    assert refusal.startswith(needs + "this one is 550.54.15, for CUDA 12.4. Upgrade")
    assert "==1.24.*" in refusal
    assert "driver 525 or newer" in built_for("12.8", (11, 8))


@pytest.mark.parametrize(("cuda", "found"), [("13.2", (13, 0)), ("12.8", (13, 0)), ("", None)])
def test_a_driver_that_may_do_is_not_refused(built_for, cuda, found):
    assert built_for(cuda, found) == "the next obstacle"


def test_the_library_for_cuda_is_refused_by_an_install_without_its_kernels(monkeypatch):
    monkeypatch.setattr(_native, "HAS_CUDA", True)
    assert ort_library(cuda=True) == ort_library()
    monkeypatch.setattr(_native, "HAS_CUDA", False)
    with pytest.raises(InputError, match="without the CUDA kernels"):
        ort_library(cuda=True)


def test_a_silent_retreat_to_the_cpu_becomes_an_error(bundle_of, monkeypatch):
    folder, real = bundle_of("dien").folder, onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [gpu.CUDA])
    monkeypatch.setattr(gpu, "driver_obstacle", lambda: "")
    monkeypatch.setattr(_native, "cuda_obstacle", lambda index: "")
    monkeypatch.setattr(gpu, "ort_library", lambda cuda: ort_library())
    monkeypatch.setattr(
        onnxruntime,
        "InferenceSession",
        lambda model, options, *_, **__: real(model, options, ["CPUExecutionProvider"]),
    )
    with pytest.raises(InputError, match="could not load its CUDA provider"):
        Ranker(folder, device="cuda")


@pytest.mark.parametrize("form", ["plain", "raw-ids"])
def test_a_gpu_must_give_the_test_vectors(stored_bundle, monkeypatch, form):
    """The CPU plays the GPU. So this also shows that a GPU's padded inputs change no score."""

    def opened(spoil):
        monkeypatch.setattr(graph, "runner", lambda s: lambda x: list(map(spoil, runner(s)(x))))
        return Ranker(stored_bundle("dien", form), device="cuda")

    monkeypatch.setattr(session, "open_on_gpu", lambda model, *_, **__: InferenceSession(model))
    opened(lambda x: x)
    for spoil in lambda x: x + 3e-5, lambda x: x * np.nan, lambda x: x[:, :0]:
        with pytest.raises(InputError, match=r"cannot run on cuda: .* from PyTorch's"):
            opened(spoil)
    with pytest.raises(InputError, match=r"fails there on its test vector '.*': "):
        opened(lambda x: x.reshape(-7, -7))


def test_what_gpu_check_runs_loads_without_the_packages_that_read_and_index_data():
    program = (
        "import runpy, sys, pytest\n"
        "sys.modules.update(dict.fromkeys(['duckdb', 'faiss', 'charset_normalizer']))\n"
        "sys.path.append('tests')\n"
        "import benchmarks.gpu.__main__\n"
        "files = [each[0] for each in runpy.run_path('tools/gpu-check')['TESTS'].values()]\n"
        "sys.exit(pytest.main(['-q', '--collect-only', *files]))"
    )
    result = run_without_gpu("-c", program)
    assert result.returncode == 0, result.stdout + result.stderr


def test_gpu_check_says_that_there_is_no_gpu_and_fails(tmp_path):
    result = run_without_gpu("tools/gpu-check", tmp_path / "report.json")
    assert result.returncode == 1
    assert "finds no GPU" in result.stdout
    assert json.loads((tmp_path / "report.json").read_text())["machine"]["status"] == "not run"


def test_training_falls_to_the_cpu_only_when_no_device_was_named():
    program = "from ctr_infer.training.device import find_device as f; print(f('auto')); f('cuda')"
    result = run_without_gpu("-c", program)
    assert result.stdout == "cpu\n"
    assert "--device cuda is not available" in result.stderr


@pytest.mark.skipif(platform.system() != "Linux", reason="reads an ELF file")
def test_the_library_exports_one_symbol_and_links_nothing_of_nvidias():
    def printed(*command):
        return subprocess.check_output([*command, ort_library()], text=True)

    assert printed("nm", "-Dj", "--defined-only").split() == ["RegisterCustomOps"]
    needed = [line for line in printed("readelf", "-d").splitlines() if "(NEEDED)" in line]
    assert needed
    assert not [line for line in needed if "libcu" in line]

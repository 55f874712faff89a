"""What tests share. An export takes seconds, so each model is trained and exported only once."""

import functools
import os
import shutil
from pathlib import Path
from unittest.mock import patch

import onnx_ir as ir
import pytest
from filelock import FileLock
from hypothesis import settings

# Set here too, since a test may import onnxruntime before it imports ctr_infer.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# Torch's idle threads otherwise spin, which on a busy machine slows a test tenfold.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

import ctr_infer
from ctr_infer.runtime.bundle import ITEM_MODEL

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    """Marks the tests that need another runtime or the serving install."""
    for item in items:
        client = item.callspec.params.get("client") if hasattr(item, "callspec") else None
        is_other = "client_of" in item.fixturenames and client not in ("newest", "newest-library")
        if is_other or item.path.name == "test_install.py":
            item.add_marker("platforms")


@pytest.fixture(scope="session", autouse=True)
def one_registry():
    """Torch's exporter otherwise lists its operators again for each export, in a seventh of it."""
    from torch.onnx._internal.exporter._registration import ONNXRegistry

    once = staticmethod(functools.cache(ONNXRegistry.from_torchlib))
    with patch.object(ONNXRegistry, "from_torchlib", once):
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which belong to others and are not in the repository."""
    if not os.environ.get("CTR_TEST_DATA"):
        pytest.skip("set CTR_TEST_DATA to the folder of real data sets")
    return Path(os.environ["CTR_TEST_DATA"])


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """`shared(name, make)` is a path that `make` has written, in whichever process asked first."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def shared(name, make):
        with FileLock(root / f"{name}.lock"):
            if not (root / name).exists():
                make(root / name)
        return root / name

    return shared


@pytest.fixture(scope="session")
def stored_bundle(shared):
    """`stored_bundle(model)` is the folder of a tiny bundle, for tests that need no training."""
    archive = Path(__file__).parent / "storage/formats/run-1-bundle-1.tar.xz"
    folder = shared(archive.stem, lambda out: shutil.unpack_archive(archive, out, filter="data"))
    return lambda model, form="plain": folder / model / form


@pytest.fixture(scope="session")
def small_log(shared):
    """A synthetic event log that trains in a second."""
    pytest.importorskip("duckdb")  # which the machine of tools/gpu-check may lack
    from ctr_infer.data import write_synthetic_log

    return shared("events.csv", lambda path: write_synthetic_log(path, users=200))


@pytest.fixture(scope="session")
def run_of(small_log, shared):
    """`run_of(model)` is a shared `Run` on the small log. Copy its folder before changing it."""

    @functools.cache
    def run_of(model):
        data = ctr_infer.DataOptions(data=small_log, max_history=20)
        options = ctr_infer.TrainingOptions(epochs=2, threads=1, refit=False)
        train = functools.partial(ctr_infer.train, model, data=data, options=options)
        return ctr_infer.load_run(shared(f"run-{model}", train))

    return run_of


@pytest.fixture(scope="session")
def bundle_of(run_of, shared):
    """`bundle_of(model)` is the shared `Bundle` of `run_of(model)`."""

    @functools.cache
    def bundle_of(model):
        return ctr_infer.Bundle(shared(model, lambda out: ctr_infer.export_run(run_of(model), out)))

    return bundle_of


@pytest.fixture(scope="session")
def export_again():
    """`export_again(run, bundle, out, **options)` starts from the graphs of its plain `bundle`.

    That saves tracing them, which is nine tenths of an export.
    """

    def export_again(run, bundle, out, **options):
        def traced(model):
            is_whole = isinstance(model, type(run.model))
            return ir.load(bundle.model_path if is_whole else bundle.folder / ITEM_MODEL)

        with patch("ctr_infer.export.bundle.to_onnx", traced):
            return ctr_infer.export_run(run, out, **options)

    return export_again

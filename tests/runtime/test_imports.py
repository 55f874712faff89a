"""What the package exposes, and how little serving needs."""

import json
import os
import pkgutil
import subprocess
import sys

import ctr_infer

SERVER = """
import json, os, sys

class OnlyNumpyAndOnnxruntime:
    def find_spec(self, name, path=None, target=None):
        allowed = {"ctr_infer", "numpy", "onnxruntime", *sys.stdlib_module_names}
        if name.partition(".")[0] not in allowed:
            raise ModuleNotFoundError(name)
        if name == "onnxruntime":
            assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"

sys.meta_path.insert(0, OnlyNumpyAndOnnxruntime())
from ctr_infer import Ranker, ort_library

print(json.dumps(Ranker(sys.argv[1]).score(**json.loads(sys.argv[2])).tolist()))
"""


def test_ranker_needs_only_numpy_and_onnxruntime_and_turns_telemetry_off(bundle_of):
    folder = bundle_of("dien").folder
    request = {
        "user": {"user_id": "42"},
        "history": {"item_id": ["7", "9", "31"]},
        "candidates": {"item_id": ["5", "11"]},
        "context": {},
    }
    environment = {key: value for key, value in os.environ.items() if "TELEMETRY" not in key}
    command = [sys.executable, "-c", SERVER, folder, json.dumps(request)]
    printed = subprocess.check_output(command, env=environment)
    assert json.loads(printed) == ctr_infer.Ranker(folder).score(**request).tolist()


def test_every_public_name_loads_and_none_can_be_shadowed_by_a_submodule():
    assert [getattr(ctr_infer, name).__name__ for name in dir(ctr_infer)] == dir(ctr_infer)
    submodules = {module.name for module in pkgutil.iter_modules(ctr_infer.__path__)}
    assert not submodules & set(ctr_infer.__all__)

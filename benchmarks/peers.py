"""Imports other libraries without letting them call home."""

import importlib
import sys
from types import ModuleType, SimpleNamespace


def import_deepctr() -> ModuleType:
    """DeepCTR-Torch, whose import would otherwise ask the internet for its latest version."""
    silent = SimpleNamespace(check_version=lambda version: None)
    sys.modules["deepctr_torch.utils"] = silent  # type: ignore[assignment]
    return importlib.import_module("deepctr_torch")

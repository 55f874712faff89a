"""Times contenders against each other, so that a noisy machine slows them all alike."""

import platform
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from ctr_infer import _native

Contender = Callable[[int], Any]
"""Serves the request with this number. Consecutive numbers are different requests."""

TURN_SECONDS = 0.1
FEWEST_TURNS = 5


@dataclass(frozen=True)
class Latency:
    median_ms: float
    p99_ms: float
    calls: int


def alternate(contenders: Mapping[str, Contender], seconds: float) -> dict[str, Latency]:
    """Gives the contenders short turns in rotation, about `seconds` each in all.

    The first call of a turn is not timed: it refills the caches that the others emptied.
    """
    times: dict[str, list[float]] = {name: [] for name in contenders}
    numbers = count()
    deadline = time.perf_counter() + seconds * len(contenders)
    for turn in count():
        if turn >= FEWEST_TURNS and time.perf_counter() > deadline:
            break
        for name, contender in contenders.items():
            contender(next(numbers))
            now = time.perf_counter()
            end = now + min(TURN_SECONDS, seconds / FEWEST_TURNS)
            while now < end:
                start = time.perf_counter()
                contender(next(numbers))
                now = time.perf_counter()
                times[name].append(1e3 * (now - start))
    return {
        name: Latency(float(np.median(each)), float(np.percentile(each, 99)), len(each))
        for name, each in times.items()
    }


def machine() -> dict[str, str]:
    """What a reader needs beside any timing."""
    described = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
    model = re.search(r"model name\s*: (.+)", described)
    return {
        "cpu": model[1] if model else platform.machine(),
        "instruction_set": _native.instruction_set(),
        "onnxruntime": onnxruntime.__version__,
        "ctr_infer": version("ctr-infer"),
    }

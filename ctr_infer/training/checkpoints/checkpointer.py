"""What a run keeps on disk while it trains, so that it can carry on after being stopped.

checkpoint.safetensors   weights, their average and the optimiser; in its header, as JSON, which
                         run this is and how far it has come. Replaced by one rename
best-N.safetensors       the best epoch's weights: those that the checkpoint names, and the newest
"""

import json
import os
import shutil
import time
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file

from ctr_infer.errors import InputError
from ctr_infer.reporter import Reporter
from ctr_infer.training import process_group
from ctr_infer.training.checkpoints.identity import Identity, differences
from ctr_infer.training.weights import Tensors, load_note, load_tensors, save_tensors

CHECKPOINT = "checkpoint.safetensors"
INTERVAL = 180.0  # seconds between checkpoints within an epoch
COST = 0.02  # the greatest share of the time that they may take
MIN_SECONDS_TO_KEEP = 60.0  # seconds of training that a fresh start may discard

Progress = dict[str, Any]  # anything that JSON can hold


class Checkpointer:
    """Holds the best epoch's weights in memory, and takes no checkpoints."""

    def keep_best(self, tensors: Tensors) -> None:
        self._best = {name: each.clone() for name, each in tensors.items()}

    def load_best(self, tensors: Tensors) -> None:
        for name, each in tensors.items():
            each.copy_(self._best[name])

    def is_due(self, *, between_epochs: bool) -> bool:
        return False

    def save(self, tensors: Tensors, progress: Progress) -> None:
        """Is called by every process, or by none."""

    def restore(self, tensors: Tensors) -> Progress | None:
        """Fills `tensors` and returns what was saved with them, if training is to carry on."""
        return None


class DiskCheckpointer(Checkpointer):
    """Only rank zero touches `folder`. The run's own `notes` are saved with each."""

    def __init__(self, folder: Path, identity: Identity, resume: bool, reporter: Reporter) -> None:
        self.folder, self._identity = folder, identity
        self._resume, self._reporter = resume, reporter
        found = _find(folder, identity, resume, reporter) if process_group.is_rank_zero() else None
        found = process_group.from_rank_zero(found) or {}
        self.notes: Progress = found.get("notes", {})
        self._progress: Progress | None = found.get("progress")
        self._newest = self._named = found.get("best", 0)
        self._earlier_seconds = found.get("seconds", 0.0)
        self._saved_at, self._cost = time.perf_counter(), 0.0
        self.start_clock()

    def announce(self) -> None:
        if self._progress:
            self._reporter.note(f"Resuming after {_duration(self._earlier_seconds)} of training.")
        elif self._resume:
            self._reporter.note(
                "There is no checkpoint yet, so training starts from the beginning."
            )

    def close(self) -> None:
        """Leaves nothing that could not be resumed."""
        if process_group.is_rank_zero() and not (self.folder / CHECKPOINT).exists():
            shutil.rmtree(self.folder)

    def start_clock(self) -> None:
        self._started = time.perf_counter()

    @property
    def seconds(self) -> float:
        """Of training, before any interruptions too."""
        return self._earlier_seconds + time.perf_counter() - self._started

    def keep_best(self, tensors: Tensors) -> None:
        if process_group.is_rank_zero():
            outdated, self._newest = self._newest, self._newest + 1
            if outdated != self._named:
                self._best_file(outdated).unlink()
            save_tensors(self._best_file(self._newest), tensors)

    def best(self) -> Tensors:
        """The best epoch's weights, mapped into memory. Only rank zero has them."""
        return load_file(self._best_file(self._newest))

    def load_best(self, tensors: Tensors) -> None:
        if process_group.is_rank_zero():
            load_tensors(self._best_file(self._newest), tensors)
        process_group.broadcast_from_rank_zero(tensors.values())

    def is_due(self, *, between_epochs: bool) -> bool:
        wait = max(self._cost / COST, 0 if between_epochs else INTERVAL)
        return process_group.from_rank_zero(time.perf_counter() - self._saved_at >= wait)

    def save(self, tensors: Tensors, progress: Progress) -> None:
        if not process_group.is_rank_zero():
            return
        start, draft, best = time.perf_counter(), self.folder / "draft", self._newest
        note = {"identity": self._identity, "notes": self.notes, "progress": progress}
        save_tensors(draft, tensors, json.dumps(note | {"best": best, "seconds": self.seconds}))
        for path in self.folder.iterdir():
            with path.open("r+b") as file:
                os.fsync(file.fileno())  # or a power cut could keep the rename and lose these
        draft.replace(self.folder / CHECKPOINT)
        if self._named != best:
            self._best_file(self._named).unlink(missing_ok=True)
        self._named, self._saved_at = best, time.perf_counter()
        self._cost = self._saved_at - start

    def restore(self, tensors: Tensors) -> Progress | None:
        progress, self._progress = self._progress, None
        if progress and process_group.is_rank_zero():
            try:
                load_tensors(self.folder / CHECKPOINT, tensors)
            except ValueError:
                raise InputError(
                    f"{self.folder / CHECKPOINT} does not fit the model as it is now defined; "
                    "resume it with the code that began it"
                ) from None
        if progress:
            process_group.broadcast_from_rank_zero(tensors.values())
        return progress

    def _best_file(self, number: int) -> Path:
        return self.folder / f"best-{number}.safetensors"


def _find(folder: Path, identity: Identity, resume: bool, reporter: Reporter) -> Progress | None:
    """The checkpoint's header, if it is to be resumed. Otherwise the folder is left empty."""
    path, afresh = folder / CHECKPOINT, f"delete {folder} to start afresh"
    try:
        found = json.loads(load_note(path)) if path.exists() else None
    except (SafetensorError, ValueError):
        raise InputError(f"{path} is damaged; {afresh}") from None
    if found and resume:
        if changed := differences(found["identity"], identity):
            raise InputError(f"cannot resume, because {changed}; change it back, or {afresh}")
        return found
    if found and found["seconds"] > MIN_SECONDS_TO_KEEP:
        raise InputError(
            f"{folder} holds {_duration(found['seconds'])} of unfinished training; "
            f"pass --resume to continue it, or {afresh}"
        )
    if found:
        reporter.note(f"Starting afresh, over {_duration(found['seconds'])} of earlier training.")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return None


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} minutes"

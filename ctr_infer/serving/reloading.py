"""Replaces the models in service on SIGHUP, or when their folders change."""

import logging
import signal
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Protocol

from ctr_infer.errors import InputError
from ctr_infer.serving.models import Loader
from ctr_infer.storage.held import stamps

# Polling sees what file events miss: a link that is repointed, and a network disk.
WATCH_SECONDS = 0.5

log = logging.getLogger("uvicorn.ctr")  # which writes where uvicorn does


class Replaceable(Protocol):
    refusals: int

    def replace(self) -> list[str]:
        """Serves the folders anew and returns their checksums, or raises and changes nothing."""


class Slot:
    """The models of a server that is one process."""

    def __init__(self, load: Loader, folders: Sequence[Path]) -> None:
        self._load = partial(load, folders)
        self.models, self.refusals = self._load(), 0

    def replace(self) -> list[str]:
        self.models = self._load()
        return [each.checksum for each in self.models.bundles]


class Reloader:
    """Make it before the first load, so that no signal or change during that one is missed."""

    def __init__(self, folders: Sequence[Path], *, watch: bool) -> None:
        self._folders, self._watch = folders, watch
        self._signals = SimpleQueue[int]()  # the one kind of queue that a handler may use
        self._tried = self._stamps()
        self.catch_sighup()

    def catch_sighup(self) -> None:
        signal.signal(signal.SIGHUP, lambda number, _: self._signals.put(number))

    def start(self, target: Replaceable) -> None:
        Thread(target=self._run, args=[target], daemon=True).start()

    def _run(self, target: Replaceable) -> None:
        while True:
            self._wait()
            try:
                checksums = target.replace()
            except Exception as error:  # whatever is wrong with the new, the old goes on
                target.refusals += 1
                is_fault = not isinstance(error, InputError | OSError)
                log.error("Not reloaded, so the old model stays: %s", error, exc_info=is_fault)
            else:
                log.info("Reloaded: now serving %s", " with ".join(checksums))

    def _wait(self) -> None:
        """Until a signal comes, or the folders have changed and then kept still for a moment."""
        before = self._tried
        while True:
            with suppress(Empty):
                self._signals.get(timeout=WATCH_SECONDS if self._watch else None)
                break
            if (now := self._stamps()) == before != self._tried:
                break
            before = now
        while not self._signals.empty():  # this reload serves them all
            self._signals.get()
        self._tried = self._stamps()

    def _stamps(self) -> list[object]:
        return [stamps(each) for each in self._folders]

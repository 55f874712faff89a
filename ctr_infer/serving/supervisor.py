"""Several workers that always serve the same models.

The supervisor copies each version of the bundles, so that a worker which starts later gets what
the others have, whatever has become of the user's folders.

    TMPDIR/ctr-serve-*/
      3/0/  3/1/    version 3 of the bundle, and of any ranker
      3/4711        the verdict of the worker with that pid: empty, or why it cannot serve them
      *.db          the workers' metrics

It proposes a version, waits until every worker has loaded and tried it, and then changes one
number in shared memory, which each request reads.
"""

import ctypes
import fcntl
import multiprocessing
import os
import shutil
import signal
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.sharedctypes import RawValue
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock, Thread

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from ctr_infer.errors import InputError
from ctr_infer.serving.models import Loader, Models
from ctr_infer.serving.reloading import log
from ctr_infer.storage.held import HeldFolder
from ctr_infer.storage.manifest import BUNDLE

POLL_SECONDS = 0.05


class _Numbers(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in ("serving", "proposed", "refusals")]


class Versions:
    """What the supervisor writes, and the workers read."""

    def __init__(self, folder: Path, origins: Sequence[Path]) -> None:
        self.folder, self._origins = folder, origins
        self.numbers = RawValue(_Numbers)

    def copies(self, version: int) -> list[Path]:
        return [self.folder / f"{version}/{place}" for place in range(len(self._origins))]

    def verdict(self, version: int, pid: int | None) -> Path:
        return self.folder / f"{version}/{pid}"

    def write(self, version: int) -> list[str]:
        """Copies the user's folders, and returns their checksums."""
        pairs = zip(self._origins, self.copies(version), strict=True)
        return [BUNDLE.load(origin, partial(_copy, out)) for origin, out in pairs]

    def delete(self, version: int) -> None:
        shutil.rmtree(self.folder / str(version), ignore_errors=True)

    def explain(self, version: int, error: Exception) -> str:
        """In terms of the user's folders."""
        text = str(error) or type(error).__name__
        for origin, copy in zip(self._origins, self.copies(version), strict=True):
            text = text.replace(str(copy), str(origin))
        return text


def _copy(out: Path, held: HeldFolder) -> str:
    for name in held.files:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        with (held / name).open("rb") as source, (out / name).open("wb") as copy:
            shutil.copyfileobj(source, copy)
    return held.checksum


@contextmanager
def shared_versions(origins: Sequence[Path]) -> Iterator[Versions]:
    """With the first version, 0, in service."""
    with TemporaryDirectory(prefix="ctr-serve-", ignore_cleanup_errors=True) as folder:
        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_SH)  # or systemd would clear it away after ten days
            (versions := Versions(Path(folder), origins)).write(0)
            yield versions
        finally:
            os.close(lock)


class Supervisor(Multiprocess):
    def __init__(self, config: uvicorn.Config, listener: socket.socket, versions: Versions) -> None:
        super().__init__(config, [listener])
        self._versions, self._latest = versions, 0

    @property
    def refusals(self) -> int:
        return self._versions.numbers.refusals

    @refusals.setter
    def refusals(self, count: int) -> None:
        self._versions.numbers.refusals = count

    def run(self) -> None:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(self._versions.folder)  # for the workers
        super().run()
        if any(each.exitcode == STARTUP_FAILURE for each in self.processes):
            raise InputError("a worker could not load the bundle")

    def keep_subprocess_alive(self) -> None:
        for worker in self.processes:  # or the check of one that dies would wait out its timeout
            worker.child_conn.close()
        super().keep_subprocess_alive()

    def terminate_all(self) -> None:
        for listener in self.sockets:  # or it would take connections that no worker will answer
            listener.close()
        super().terminate_all()

    def replace(self) -> list[str]:
        numbers = self._versions.numbers
        unwanted = version = self._latest = self._latest + 1
        try:
            checksums = self._versions.write(version)
            numbers.proposed = version
            while not self._all_accept(version):
                time.sleep(POLL_SECONDS)
            unwanted, numbers.serving = numbers.serving, version
        finally:
            numbers.proposed = numbers.serving
            self._versions.delete(unwanted)
        return checksums

    def _all_accept(self, version: int) -> bool:
        accepted = 0
        for worker in list(self.processes):
            if not worker.process.is_alive():
                raise InputError("a worker stopped meanwhile")
            if (verdict := self._versions.verdict(version, worker.pid)).exists():
                if objection := verdict.read_text("utf-8"):
                    raise InputError(objection)
                accepted += 1
        return accepted >= self.processes_num


class Follower:
    """The models of one worker: those in service, and any that are proposed."""

    def __init__(self, load: Loader, versions: Versions) -> None:
        self._load, self._versions, self._numbers = load, versions, versions.numbers
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # it may be sent to the whole group
        version = self._numbers.serving
        try:
            self._loaded = {version: load(versions.copies(version))}
        except InputError as error:
            log.error(versions.explain(version, error))
            # After any other status it would be started again. And while it tidied up, a check on
            # its health would go unanswered, and hold up the supervisor.
            os._exit(STARTUP_FAILURE)
        self._lock = Lock()
        Thread(target=self._follow, args=[version], daemon=True).start()

    @property
    def models(self) -> Models:
        with self._lock:
            return self._loaded[self._numbers.serving]

    @property
    def refusals(self) -> int:
        return self._numbers.refusals

    def _follow(self, tried: int) -> None:
        supervisor = multiprocessing.parent_process()
        assert supervisor
        while supervisor.is_alive():
            # In this order, since a version is proposed before it is served.
            proposed, serving = self._numbers.proposed, self._numbers.serving
            with self._lock:
                self._loaded = {v: m for v, m in self._loaded.items() if v in (proposed, serving)}
            if proposed > tried:
                self._try(tried := proposed)
            supervisor.join(POLL_SECONDS)
        # It was killed. Tidy up for it, finish the requests in flight, and free the port.
        shutil.rmtree(self._versions.folder, ignore_errors=True)
        os.kill(os.getpid(), signal.SIGTERM)

    def _try(self, version: int) -> None:
        objection = ""
        try:
            self._loaded[version] = self._load(self._versions.copies(version))
        except Exception as error:  # whatever is wrong with the new, the old goes on
            objection = self._versions.explain(version, error)
        verdict = self._versions.verdict(version, os.getpid())
        with suppress(FileNotFoundError):  # another worker has objected, and the version is gone
            (draft := verdict.with_suffix(".draft")).write_text(objection, "utf-8")
            draft.rename(verdict)

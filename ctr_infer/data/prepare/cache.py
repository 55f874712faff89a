"""Keeps prepared data for later runs, and lets one of several processes do the preparing.

ctr-infer-prepared/       only its owner can enter
  KEY/                    appears whole, by one rename
  KEY.partial/            a copy under way, from another disk
  locks/                  whoever reads, writes or deletes KEY holds its lock
"""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from ctr_infer.data.read.sources import Origin, digest
from ctr_infer.errors import InputError
from ctr_infer.storage.manifest import sha256

# The entry that is in use stays in any case.
MOST_ENTRIES = 16
MOST_BYTES = 20 * 10**9
MOST_SECONDS = 14 * 86_400

CHECKSUM = "checksum"

_ENTRY = re.compile(r"[0-9a-f]{32}(\.partial)?")
_READERS = ("data/**/*.py", "columns/*.py", "encoding/*.py", "schema.py", "limits.py")


def reuse_or_write[T](
    cache: str | Path,
    list_files: Callable[[], Sequence[Origin]],
    settings: Iterable[bytes | memoryview],
    write: Callable[[], Path],
    read: Callable[[Path], T],
) -> tuple[T, str | None]:
    """Reads the folder that `write` makes of these files and settings, or that it made before.

    Also returns a note, if there is something to say. A cache that cannot be used costs only time.
    """
    files = list_files()
    try:
        root, stamps = _root(cache), _stamps(files)
        entry = root / _key(files, settings)
        lock = _lock(entry).acquire()
    except (OSError, RuntimeError) as error:  # RuntimeError: the user has no home folder
        return read(write()), _not_kept(error)
    with lock:
        if (result := _reused(entry, read)) is not None:
            note: str | None = f"Reused the data prepared in {entry}."
        else:
            folder, note = write(), None
            try:
                if _stamps(list_files()) != stamps:
                    raise OSError("the files changed while they were read")
                folder = _keep(folder, entry)
            except (OSError, InputError) as error:
                note = _not_kept(error)
            result = read(folder)
    with suppress(OSError):  # another process is trimming too
        _trim(root)
    return result, note


def _reused[T](entry: Path, read: Callable[[Path], T]) -> T | None:
    try:
        os.utime(entry)
        return read(entry) if (entry / CHECKSUM).read_text() == _checksum(entry) else None
    except (OSError, ValueError, KeyError, InputError):  # absent, or someone has damaged it
        return None


def _checksum(entry: Path) -> str:
    return " ".join(sha256(path) for path in sorted(entry.iterdir()) if path.name != CHECKSUM)


def _not_kept(error: Exception) -> str:
    return f"The prepared data is not kept for the next run ({error}). See --cache."


def _root(cache: str | Path) -> Path:
    root = Path(cache).expanduser() / "ctr-infer-prepared"
    root.mkdir(0o700, parents=True, exist_ok=True)
    root.chmod(0o700)  # fails if it is someone else's
    return root


def _stamps(files: Sequence[Origin]) -> list[tuple[int, ...]]:
    stats = (each.stat() for each in files if isinstance(each, Path))
    return [(x.st_ino, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for x in stats]


def _key(files: Sequence[Origin], settings: Iterable[bytes | memoryview]) -> str:
    """Of the files' contents, as their sizes and times can stay the same through a change."""
    key = hashlib.sha256(_software())
    for each in settings:
        key.update(hashlib.sha256(each).digest())
    for path in files:
        key.update(ascii((str(path), digest(path))).encode())  # notes name the file
    return key.hexdigest()[:32]


@cache
def _software() -> bytes:
    """The source counts too, because it changes between releases under one version."""
    package = Path(__file__).parents[2]
    source = (path.read_bytes() for each in _READERS for path in sorted(package.glob(each)))
    return f"{version('ctr-infer')} {version('duckdb')}".encode() + b"".join(source)


def _lock(entry: Path) -> FileLock:
    """Keys share a few thousand locks, as a lock's file cannot be deleted safely."""
    return FileLock(entry.parent / "locks" / entry.name[:3])


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def _keep(folder: Path, entry: Path) -> Path:
    if 2 * _size(folder) > shutil.disk_usage(entry.parent).free:
        raise OSError(f"it would take over half the room left in {entry.parent}")
    (folder / CHECKSUM).write_text(_checksum(folder))
    partial = entry.with_suffix(".partial")
    for each in (entry, partial):
        shutil.rmtree(each, ignore_errors=True)
    try:
        if folder.stat().st_dev != entry.parent.stat().st_dev:
            folder = shutil.copytree(folder, partial)
        for path in folder.iterdir():
            with path.open("r+b") as file:
                os.fsync(file.fileno())  # or a power cut could keep the rename alone
        return folder.rename(entry)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _trim(root: Path) -> None:
    """A process that has mapped a deleted entry goes on reading it."""
    entries = [path for path in root.iterdir() if _ENTRY.fullmatch(path.name)]
    total = 0
    for i, entry in enumerate(sorted(entries, key=lambda each: -each.stat().st_mtime)):
        total += _size(entry)
        is_old = time.time() - entry.stat().st_mtime > MOST_SECONDS
        if entry.suffix or (i and (i >= MOST_ENTRIES or total > MOST_BYTES or is_old)):
            with suppress(TimeoutError), _lock(entry).acquire(blocking=False):
                shutil.rmtree(entry)

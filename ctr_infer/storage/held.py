"""Files that are held open, so that replacing or deleting their folder changes nothing."""

import hashlib
import os
import weakref
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctr_infer.errors import InputError


class HeldFile:
    """Open for as long as anything refers to it."""

    def __init__(self, folder: Path, name: str, folder_descriptor: int) -> None:
        self.origin = (folder / name).absolute()
        try:
            self._descriptor = os.open(name, os.O_RDONLY, dir_fd=folder_descriptor)
        except OSError as error:
            error.filename = str(folder / name)
            raise
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        self._stamp = _stamp(os.fstat(self._descriptor))

    @property
    def path(self) -> Path:
        """Leads to this very file, for libraries that take only a path."""
        os.lseek(self._descriptor, 0, os.SEEK_SET)  # outside Linux, the path shares our position
        return Path(f"/dev/fd/{self._descriptor}")

    def check_unchanged(self, *, at_origin: bool = False) -> None:
        """Holding a file does not stop `cp` from writing over its contents."""
        with suppress(FileNotFoundError):
            if (
                _stamp(self.origin.stat() if at_origin else os.fstat(self._descriptor))
                == self._stamp
            ):
                return
        raise InputError(f"{self.origin} has changed since it was checked; open its folder again")


@dataclass(frozen=True)
class HeldFolder:
    """A folder whose files all match its manifest. `held / name` is a path to read one by."""

    origin: Path
    manifest: dict[str, Any]
    checksum: str  # of the manifest, and so of every file that the manifest vouches for
    files: Mapping[str, HeldFile]

    def __truediv__(self, name: str) -> Path:
        return self.files[name].path


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamps(folder: Path) -> set[tuple[int, ...]]:
    """Differs once the folder is replaced or written to. No file is read."""
    found = set()
    with suppress(OSError):  # what vanishes meanwhile is a difference too
        for path in [folder, *folder.rglob("*")]:
            status = path.stat()
            found.add((*_stamp(status), status.st_ctime_ns))
    return found


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns

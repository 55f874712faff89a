"""Writes a folder so that it appears whole or not at all.

OUT.partial/
  ctr-infer.lock   held while a process works here; marks the folder as ours to clear
  new/             becomes OUT by one rename
  scratch/         thrown away
  checkpoints/     outlives a failure, for the next attempt to carry on from
  old/             the previous OUT, from just before that rename until the user's own
                   files have moved across
"""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ctr_infer.errors import InputError
from ctr_infer.storage.manifest import MANIFEST, Format

LOCK = "ctr-infer.lock"
CHECKPOINTS = "checkpoints"


@dataclass
class Stage:
    folder: Path  # what is written here, and sealed, becomes the result
    scratch: Path  # on the same disk, because /tmp may be too small for a log
    is_resumable: bool = False

    def checkpoints(self) -> Path:
        """Asking for it makes the folder this job's, to be deleted once the job has succeeded."""
        self.is_resumable = True
        return self.folder.with_name(CHECKPOINTS)


@contextmanager
def staged(out: Path, form: Format, *, overwrite: bool, synthetic: bool) -> Iterator[Stage]:
    """Checks that `out` may be written, and puts the stage's folder there if the block succeeds.

    One `synthetic` demo replaces another without `overwrite`. Files that the user added to the
    previous folder are kept. A block that writes nothing replaces nothing.
    """
    out = out.resolve()
    if Path.cwd().is_relative_to(out) or out.is_mount():
        raise InputError(f"{out} is in use and cannot be replaced; name a new folder inside it")
    with _workplace(out, form) as work:
        check_replaceable(out, form, overwrite, synthetic)
        stage = Stage(work / "new", work / "scratch")
        stage.folder.mkdir()
        stage.scratch.mkdir()
        try:
            yield stage
            if _is_occupied(stage.folder):
                check_replaceable(out, form, overwrite, synthetic)  # hours may have passed
                _swap(stage.folder, out, work / "old", form)
        except BaseException as error:
            is_mishap = not isinstance(error, InputError)
            if is_mishap and stage.is_resumable and _is_occupied(stage.checkpoints()):
                error.add_note(f"To continue from {work}, repeat the command with --resume.")
            raise
        if stage.is_resumable and stage.checkpoints().exists():
            stage.checkpoints().rename(stage.scratch / CHECKPOINTS)  # at once, not file by file


@contextmanager
def locked_partial(out: Path) -> Iterator[Path]:
    """An `OUT.partial` that no other process is using. One that was killed may have left it."""
    work = out.with_name(out.name + ".partial")
    if _is_occupied(work) and not (work / LOCK).exists():
        raise InputError(f"{work} was not written by ctr-infer; move it or choose another --out")
    work.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(work / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another process is writing {out}; choose another --out") from None
    with lock:
        if out.exists():  # it may be private, and then so is its successor while being written
            work.chmod(work.stat().st_mode & ~(stat.S_IRWXG | stat.S_IRWXO))
        yield work


@contextmanager
def _workplace(out: Path, form: Format) -> Iterator[Path]:
    """An `OUT.partial` with nothing in it but checkpoints."""
    with locked_partial(out) as work:
        _clear(work, out, form)  # after a process that was killed
        try:
            yield work
        finally:
            _clear(work, out, form)
            if not _is_occupied(work / CHECKPOINTS):
                shutil.rmtree(work)


def check_replaceable(out: Path, form: Format, overwrite: bool, synthetic: bool) -> None:
    if not _is_occupied(out):
        return
    try:
        previous = form.read(out)
    except InputError:
        raise InputError(
            f"{out} exists and is not an intact {form.name}, so it will not be replaced; "
            "remove it or choose another --out"
        ) from None
    if not overwrite and not (synthetic and previous["synthetic"]):
        raise InputError(f"{out} already holds a {form.kind}; pass --overwrite to replace it")


def _swap(new: Path, out: Path, old: Path, form: Format) -> None:
    for path in filter(Path.is_file, new.rglob("*")):
        with path.open("r+b") as file:
            os.fsync(file.fileno())  # or a power cut could keep the rename and lose the contents
    if out.exists():
        _inherit_permissions(new, out)
    if _is_occupied(out):
        for name in _added_by_user(out, form):
            if (new / name).exists():
                raise InputError(f"{out / name} is not ctr-infer's and would be lost; move it")
        out.rename(old)
    new.replace(out)


def _inherit_permissions(new: Path, out: Path) -> None:
    """Each file and folder takes those of its namesake, or else of the manifest or of `out`."""
    for path in [*new.rglob("*"), new]:
        namesake = out / path.relative_to(new)
        like = namesake if namesake.exists() else out if path.is_dir() else out / MANIFEST
        if not like.exists():
            continue
        wanted = like.stat()
        for owner in (-1, wanted.st_gid), (wanted.st_uid, -1):
            with suppress(PermissionError):  # only root may give a file away
                os.chown(path, *owner)
        shutil.copystat(like, path)  # with any access control list
        os.utime(path)  # but not the time, by which rsync tells that a file is new
        if path.stat().st_gid != wanted.st_gid:  # one group's rights must not pass to another
            path.chmod(wanted.st_mode & ~stat.S_IRWXG)


def _clear(work: Path, out: Path, form: Format) -> None:
    """Finishes or undoes a swap, wherever it stopped, and then deletes what is ours."""
    old, scratch = work / "old", work / "scratch"
    if old.exists() and (work / "new").exists():
        old.replace(out)
    elif old.exists():
        for name in _added_by_user(old, form):
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (old / name).rename(out / name)
        old.rename(scratch / "old")  # at once, since half of it could not be told from a whole
    for folder in filter(Path.exists, [work / "new", scratch]):
        shutil.rmtree(folder)


def _added_by_user(folder: Path, form: Format) -> list[Path]:
    """The outermost files and folders that the manifest does not account for."""
    files = {Path(name) for name in [MANIFEST, *form.read(folder)["files"]]}
    folders = {parent for file in files for parent in file.parents}
    entries = (path.relative_to(folder) for path in folder.rglob("*"))
    return [name for name in entries if name.parent in folders and name not in files | folders]


def _is_occupied(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists()

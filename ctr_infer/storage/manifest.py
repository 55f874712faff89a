"""`manifest.json`: what a folder is, and a checksum of each file that belongs to it."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctr_infer.errors import InputError
from ctr_infer.storage.held import HeldFile, HeldFolder, sha256, stamps
from ctr_infer.storage.upgrades import BUNDLE_STEPS, RUN_STEPS, Manifest, Step

MANIFEST = "manifest.json"
ATTEMPTS = 20  # to open a folder that keeps changing
PAUSE_SECONDS = 0.05


@dataclass(frozen=True)
class Format:
    """A kind of folder. Add a step whenever what a released version wrote changes its meaning."""

    kind: str
    upgrades: Sequence[Step] = ()  # from version 1 to 2, from 2 to 3, and so on

    @property
    def version(self) -> int:
        return 1 + len(self.upgrades)

    @property
    def name(self) -> str:
        return f"ctr-infer {self.kind}"

    def seal(self, folder: Path, fields: Mapping[str, Any], editable: Collection[str] = ()) -> None:
        """Writes the manifest of a finished folder. `editable` files get no checksum."""
        files = {name: None if name in editable else sha256(folder / name) for name in _in(folder)}
        manifest = {"format": self.name, "format_version": self.version, **fields, "files": files}
        text = json.dumps({**manifest, "checksum": _own_checksum(manifest)}, indent=2)
        (folder / MANIFEST).write_text(text + "\n", encoding="utf-8")

    def read(self, folder: Path) -> Manifest:
        """The manifest in today's form, if it is intact and of this kind. No other file is read."""
        self._require(folder)
        return self._parse(folder, (folder / MANIFEST).read_bytes())[0]

    def open(self, folder: Path) -> Manifest:
        """The folder's manifest, once every file has been checked against it."""
        return self.load(folder, lambda held: held.manifest)

    def load[Loaded](
        self, folder: str | Path | HeldFolder, use: Callable[[HeldFolder], Loaded]
    ) -> Loaded:
        """What `use` makes of the very files that were checked, though the folder be replaced.

        A failure while someone is writing to the folder is followed by another attempt.
        """
        if isinstance(folder, HeldFolder):
            return use(folder)
        folder, attempts = Path(folder), ATTEMPTS
        while True:
            before = stamps(folder)
            try:
                loaded = use(held := self._hold(folder))
                for file in held.files.values():
                    file.check_unchanged()
                return loaded
            except Exception:  # a half-written file can make its reader raise anything
                attempts -= 1
                if not (attempts and _is_changing(folder, before)):
                    raise

    def _hold(self, folder: Path) -> HeldFolder:
        self._require(folder)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            files = {MANIFEST: HeldFile(folder, MANIFEST, descriptor)}
            manifest, own = self._parse(folder, files[MANIFEST].path.read_bytes())
            checksums = {name: checksum for name, checksum in manifest["files"].items() if checksum}
            files |= {name: HeldFile(folder, name, descriptor) for name in checksums}
        except FileNotFoundError as error:
            raise InputError(
                f"{error.filename} is missing; copy or write the whole {self.kind} again"
            ) from None
        finally:
            os.close(descriptor)
        for name, checksum in checksums.items():
            if sha256(files[name].path) != checksum:
                raise self._damaged(folder / name)
        return HeldFolder(folder, manifest, own, files)

    def _require(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"there is no folder {folder}; give the folder of a {self.name}")
        if not (folder / MANIFEST).is_file():
            raise InputError(f"{folder} is not a {self.name}: it has no {MANIFEST}")

    def _parse(self, folder: Path, text: bytes) -> tuple[Manifest, str]:
        """The manifest in today's form, and its checksum as it was written."""
        path = folder / MANIFEST
        try:
            manifest = json.loads(text)
            name, version = manifest["format"], int(manifest["format_version"])
        except (ValueError, KeyError, TypeError):
            raise self._damaged(path) from None
        if name != self.name:
            raise InputError(f"{folder} is a {name}, not a {self.name}")
        if version > self.version:
            raise InputError(
                f"{path} has format version {version}, and this ctr-infer reads up to "
                f"{self.version}; upgrade ctr-infer"
            )
        if (checksum := manifest.pop("checksum", None)) != _own_checksum(manifest):
            raise self._damaged(path)
        for upgrade in self.upgrades[version - 1 :]:
            manifest = upgrade(manifest)
        return manifest, checksum

    def _damaged(self, path: Path) -> InputError:
        return InputError(
            f"{path} is cut short, edited or from another {self.kind}; "
            f"copy or write the whole {self.kind} again"
        )


RUN = Format("run", RUN_STEPS)
BUNDLE = Format("bundle", BUNDLE_STEPS)


def _in(folder: Path) -> list[str]:
    files = filter(Path.is_file, folder.rglob("*"))
    return sorted(path.relative_to(folder).as_posix() for path in files)


def _is_changing(folder: Path, before: object) -> bool:
    for _ in range(5):  # between the two renames of a swap there is no folder, so look often
        time.sleep(PAUSE_SECONDS / 5)
        if stamps(folder) != before:
            return True
    return False


def _own_checksum(manifest: Manifest) -> str:
    """Covers the values and not their layout, so a reformatted manifest still opens."""
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()

"""`manifest.json`: what a folder is, and a checksum of each file that belongs to it."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctr_infer.errors import InputError
from ctr_infer.storage.upgrades import BUNDLE_STEPS, RUN_STEPS, Manifest, Step

MANIFEST = "manifest.json"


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
        path = folder / MANIFEST
        if not folder.is_dir():
            raise InputError(f"there is no folder {folder}; give the folder of a {self.name}")
        if not path.is_file():
            raise InputError(f"{folder} is not a {self.name}: it has no {MANIFEST}")
        try:
            manifest = json.loads(path.read_bytes())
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
        if manifest.pop("checksum", None) != _own_checksum(manifest):
            raise self._damaged(path)
        for upgrade in self.upgrades[version - 1 :]:
            manifest = upgrade(manifest)
        return manifest

    def open(self, folder: Path) -> Manifest:
        """The folder's manifest, once every file has been checked against it."""
        manifest = self.read(folder)
        for name, checksum in manifest["files"].items():
            path = folder / name
            if checksum and not path.is_file():
                raise InputError(f"{path} is missing; copy or write the whole {self.kind} again")
            if checksum and sha256(path) != checksum:
                raise self._damaged(path)
        return manifest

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


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _own_checksum(manifest: Manifest) -> str:
    """Covers the values and not their layout, so a reformatted manifest still opens."""
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()

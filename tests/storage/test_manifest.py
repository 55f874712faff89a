"""A folder that is not as it was written is refused, by the name of the file at fault."""

import hashlib
import json

import pytest

from ctr_infer.errors import InputError
from ctr_infer.storage.manifest import BUNDLE, RUN, Format


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "weights").write_bytes(b"12345")
    (tmp_path / "notes").write_text("for people")
    RUN.seal(tmp_path, {"limit": 100, "name": "größe", "error": 1e-7}, editable=["notes"])
    return tmp_path


def rewrite(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes, sort_keys=True))


def test_checksums_are_plain_sha256(folder):
    files = json.loads((folder / "manifest.json").read_text())["files"]
    assert files == {"weights": hashlib.sha256(b"12345").hexdigest(), "notes": None}


def test_reformatting_the_manifest_and_removing_a_report_do_no_harm(folder):
    rewrite(folder)
    (folder / "notes").unlink()
    assert RUN.open(folder)["name"] == "größe"


def test_a_changed_file_of_the_same_size_is_named(folder):
    (folder / "weights").write_bytes(b"12346")
    with pytest.raises(InputError, match="weights is cut short, edited or from another run"):
        RUN.open(folder)


def test_a_missing_file_is_named(folder):
    (folder / "weights").unlink()
    with pytest.raises(InputError, match="weights is missing"):
        RUN.open(folder)


def test_an_edited_manifest_is_refused(folder):
    rewrite(folder, limit=50)
    with pytest.raises(InputError, match=r"manifest\.json is cut short, edited"):
        RUN.open(folder)


@pytest.mark.parametrize("text", [b"", b'{"format": "ctr-in', b"[]", b"{}", b"null", b"\xff\xfe\0"])
def test_a_broken_manifest_is_refused(folder, text):
    (folder / "manifest.json").write_bytes(text)
    with pytest.raises(InputError, match=r"manifest\.json is cut short"):
        RUN.open(folder)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    Format("run", [*RUN.upgrades, dict]).seal(tmp_path, {})
    with pytest.raises(InputError, match=f"format version {RUN.version + 1}.*upgrade"):
        RUN.open(tmp_path)


def test_a_run_is_not_mistaken_for_a_bundle(folder):
    with pytest.raises(InputError, match="is a ctr-infer run, not a ctr-infer bundle"):
        BUNDLE.open(folder)

"""A folder appears whole or not at all, and nothing of the user's is ever deleted."""

import errno
import itertools
import multiprocessing
import os
from pathlib import Path

import pytest

from ctr_infer.errors import InputError
from ctr_infer.storage.manifest import BUNDLE, RUN
from ctr_infer.storage.staging import staged


def write(out, text, *, form=RUN, overwrite=False, synthetic=False, name="inner/data", during=None):
    with staged(out, form, overwrite=overwrite, synthetic=synthetic) as stage:
        (stage.folder / "inner").mkdir()
        (stage.folder / name).write_text(text)
        (stage.scratch / "temporary").write_text(text)
        form.seal(stage.folder, {"synthetic": synthetic})
        if during:
            during()


def contents(out):
    RUN.open(out)
    return (out / "inner/data").read_text()


def beside(out):
    return [path.name for path in out.parent.iterdir()]


def disk_full():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_the_folder_appears_only_at_the_end_and_nothing_else_remains(out):
    seen = []
    write(out, "first", during=lambda: seen.extend(beside(out)))
    assert seen == ["out.partial"]
    assert beside(out) == ["out"]
    assert contents(out) == "first"


def test_an_empty_folder_is_filled(out):
    out.mkdir()
    write(out, "first")
    assert contents(out) == "first"


def test_a_private_folder_stays_private_and_so_is_its_successor_meanwhile(out):
    def modes(*paths):
        return [path.stat().st_mode & 0o777 for path in paths]

    write(out, "first")
    for name, mode in {
        "": 0o750,
        "inner": 0o710,
        "inner/data": 0o600,
        "manifest.json": 0o640,
    }.items():
        (out / name).chmod(mode)
    os.utime(out / "inner/data", (0, 0))
    seen, work = [], out.with_name("out.partial")
    write(out, "second", overwrite=True, during=lambda: seen.extend(modes(work)))
    assert seen + modes(out, out / "inner", out / "inner/data") == [0o700, 0o750, 0o710, 0o600]
    assert (out / "inner/data").stat().st_mtime > 0
    write(out, "third", overwrite=True, name="another")
    assert modes(out / "another") == [0o640]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file away")
def test_replacing_keeps_the_owner_and_the_group(out):
    write(out, "first")
    for path in out, out / "inner/data":
        os.chown(path, 1234, 5678)
    write(out, "second", overwrite=True)
    assert {(s.st_uid, s.st_gid) for s in map(os.stat, [out, out / "inner/data"])} == {(1234, 5678)}


def test_a_link_keeps_pointing_at_the_replaced_folder(out):
    write(out, "first")
    link = out.with_name("current")
    link.symlink_to(out)
    write(link, "second", overwrite=True)
    assert link.is_symlink()
    assert contents(out) == "second"


@pytest.mark.parametrize(("before", "after"), [(False, False), (False, True), (True, False)])
def test_replacing_needs_overwrite_and_says_so_before_any_work(out, before, after):
    write(out, "first", synthetic=before)
    with pytest.raises(InputError, match="--overwrite"):
        write(out, "second", synthetic=after, during=disk_full)
    assert contents(out) == "first"


def test_one_demo_replaces_another(out):
    write(out, "first", synthetic=True)
    write(out, "second", synthetic=True)
    assert contents(out) == "second"


def test_a_full_disk_leaves_the_previous_folder_whole(out):
    write(out, "first")
    with pytest.raises(OSError, match="No space"):
        write(out, "second", overwrite=True, during=disk_full)
    assert contents(out) == "first"
    assert beside(out) == ["out"]


def test_overwriting_keeps_what_the_user_added_and_drops_our_old_files(out):
    write(out, "first", name="obsolete")
    added = ["notes.txt", "plots/deep/a.png"]
    for name in added:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text(name)
    (out / "inner").rmdir()
    write(out, "second", overwrite=True)
    (out / "inner/mine").write_text("inner/mine")
    write(out, "third", overwrite=True)
    assert contents(out) == "third"
    assert all((out / name).read_text() == name for name in [*added, "inner/mine"])
    assert not (out / "obsolete").exists()


def test_a_users_file_in_the_way_of_ours_stops_the_swap(out):
    write(out, "first")
    (out / "extra").write_text("mine")
    with pytest.raises(InputError, match="extra is not ctr-infer's"):
        write(out, "second", overwrite=True, name="extra")
    assert (out / "extra").read_text() == "mine"


@pytest.mark.parametrize("name", ["out", "out/notes", "out/manifest.json", "out.partial/new/a"])
def test_what_someone_else_wrote_is_never_replaced(out, name):
    theirs = out.parent / name
    theirs.parent.mkdir(parents=True, exist_ok=True)
    theirs.write_text("{}")
    with pytest.raises(InputError, match="another --out"):
        write(out, "first", overwrite=True)
    assert theirs.read_text() == "{}"
    assert len(beside(out)) == 1


def test_a_bundle_does_not_replace_a_run(out):
    write(out, "first")
    with pytest.raises(InputError, match="not an intact ctr-infer bundle"):
        write(out, "second", form=BUNDLE, overwrite=True)
    assert contents(out) == "first"


def test_the_current_folder_is_not_replaced_under_the_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="new folder inside it"):
        write(Path(), "first")


def test_a_second_writer_is_refused_and_the_first_finishes(out):
    def intrude():
        with pytest.raises(InputError, match="another process"):
            write(out, "second")

    write(out, "first", during=intrude)
    assert contents(out) == "first"


def test_checkpoints_outlive_failures_and_other_jobs_until_their_own_succeeds(out):
    def attempt(during):
        with staged(out, RUN, overwrite=True, synthetic=False) as stage:
            stage.checkpoints().mkdir(exist_ok=True)
            (stage.checkpoints() / "state").touch()
            during()

    with pytest.raises(OSError, match="--resume"):
        attempt(disk_full)
    write(out, "first")
    assert (out.with_suffix(".partial") / "checkpoints/state").exists()
    attempt(lambda: None)
    assert beside(out) == ["out"]
    assert contents(out) == "first"


def die_at_step(out, step):
    """Ends as a kill would, with no clean-up, just before the step-th rename or deletion."""
    steps = itertools.count()

    def fatal(call):
        return lambda *args, **kw: os._exit(9) if next(steps) == step else call(*args, **kw)

    for name in ("rename", "replace", "unlink", "rmdir"):
        setattr(os, name, fatal(getattr(os, name)))
    write(out, "second", overwrite=True)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_kill_at_any_step_loses_neither_the_folder_nor_the_users_files(tmp_path):
    found = []
    for step in itertools.count():
        out = tmp_path / str(step) / "out"
        write(out, "first")
        (out / "notes.txt").write_text("mine")
        child = multiprocessing.get_context("fork").Process(target=die_at_step, args=(out, step))
        child.start()
        child.join()
        if child.exitcode == 0:
            break
        assert child.exitcode == 9
        with pytest.raises(InputError, match="--overwrite"):
            write(out, "third")
        assert (out / "notes.txt").read_text() == "mine"
        assert beside(out) == ["out"]
        found.append(contents(out))
    assert found == sorted(found)
    assert set(found) == {"first", "second"}

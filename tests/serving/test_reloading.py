"""New bundles under a running server."""

import json
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby
from threading import Event

import pytest

from ctr_infer import Bundle, Ranker
from ctr_infer.storage.manifest import BUNDLE


@pytest.fixture
def request_(stored_bundle):
    return json.loads(stored_bundle("dien").with_suffix(".json").read_text())["request"]


@pytest.fixture
def live(serving, stored_bundle, tmp_path):
    """A server of the link `current`. `server.point_at(folder)` moves the link."""

    def point_at(folder):
        (tmp_path / "next").symlink_to(folder)
        (tmp_path / "next").replace(tmp_path / "current")

    @contextmanager
    def live(*flags, model="dien"):
        def reload(folder):
            """Returns the line that the server logs."""
            point_at(folder)
            server.process.send_signal(signal.SIGHUP)
            return server.process.stderr.readline()

        point_at(stored_bundle(model))
        options = {"stderr": subprocess.PIPE, "env": os.environ | {"TMPDIR": tmp_path}}
        with serving(tmp_path / "current", *flags, **options) as server:
            server.point_at, server.reload = point_at, reload
            yield server

    return live


@pytest.fixture
def bad_bundles(stored_bundle, tmp_path):
    """By what the log must say of each."""
    cut, wrong = (shutil.copytree(stored_bundle("din"), tmp_path / n) for n in ("cut", "wrong"))
    os.truncate(cut / "model.onnx", 1000)
    manifest = BUNDLE.read(wrong)
    shutil.copyfile(stored_bundle("base") / "model.onnx", wrong / "model.onnx")
    (wrong / "manifest.json").unlink()
    BUNDLE.seal(wrong, {k: v for k, v in manifest.items() if not k.startswith("format")})
    return {
        "current/model.onnx is cut short": cut,
        "current fails its test vector": wrong,
        "current holds a retrieval model": stored_bundle("sdm"),
        "there is no folder": tmp_path / "nowhere",
    }


def eventually(condition):
    return any(condition() or time.sleep(0.05) for _ in range(1200))


@pytest.mark.parametrize("workers", ["1", "2"])
def test_reloads_lose_no_request_and_only_good_bundles_are_served(
    live, stored_bundle, bad_bundles, request_, workers
):
    rankers = [Ranker(stored_bundle(each)) for each in ("dien", "din", "base")]
    expected = {each.bundle.checksum: each.score(**request_).tolist() for each in rankers}
    done = Event()

    def keep_asking(server):
        answers = []
        while not done.wait(0.005):
            answers.append(server.ask("/score", request_).json)
        return answers

    with live("--workers", workers) as server, ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(keep_asking, server) for _ in range(2)]
        try:
            for new in (each.bundle for each in rankers[1:]):
                assert (checksum := new.checksum) in server.reload(new.folder)
                assert server.ask("/score", request_).json["checksum"] == checksum
            for cause, folder in bad_bundles.items():
                assert cause in server.reload(folder)
                assert server.ask("/score", request_).json["checksum"] == checksum
        finally:
            done.set()
        for answers in (each.result() for each in clients):
            assert all(each["scores"] == expected[each["checksum"]] for each in answers)
            turns = [key for key, _ in groupby(each["checksum"] for each in answers)]
            assert turns == [each for each in expected if each in turns]  # never back to an old one
        metrics = server.metrics("checksum")
        assert [key[1] for key in metrics if key[0] == "ctr_model_info"] == [checksum]
        assert metrics["ctr_failed_reloads_total", None] == len(bad_bundles)
        assert server.ask(server.model).json["parameters"] == {"checksum": checksum}


def test_workers_move_together_and_end_with_their_supervisor(
    live, stored_bundle, request_, tmp_path
):
    old, new = (Bundle(stored_bundle(each)) for each in ("dien", "din"))

    def served_without(worker):
        with server.paused(worker):
            return server.ask("/score", request_).json["checksum"]

    with live("--workers", "2") as server:
        assert server.ask("/v2").status == 200
        steady, doomed = server.workers()
        server.point_at(new.folder)
        os.kill(doomed, signal.SIGKILL)
        assert eventually(lambda: len(set(server.workers()) - {doomed}) == 2)
        (fresh,) = set(server.workers()) - {steady}
        assert served_without(steady) == old.checksum

        with server.paused(fresh):
            for each in server.process.pid, steady:
                os.kill(each, signal.SIGHUP)
            assert eventually(lambda: list(tmp_path.glob(f"ctr-serve-*/1/{steady}")))
            assert server.ask("/score", request_).json["checksum"] == old.checksum
        assert new.checksum in server.process.stderr.readline()
        assert {served_without(steady), served_without(fresh)} == {new.checksum}
        assert [each.name for each in tmp_path.glob("ctr-serve-*/[0-9]")] == ["1"]

        server.process.kill()
        assert eventually(server.refuses_connections)
        assert "Traceback" not in server.process.stderr.read()  # which ends once all have ended
        assert not list(tmp_path.glob("ctr-serve-*"))


def test_a_watched_ranker_is_reloaded_when_its_folder_is_written_over(
    live, stored_bundle, request_, tmp_path
):
    folder, new = shutil.copytree(stored_bundle("dien"), tmp_path / "ranker"), stored_bundle("din")
    del request_["candidates"]
    with live("--watch", "--rank-with", folder, model="sdm") as server:
        before = server.ask("/recommend", request_).json
        os.truncate(folder / "model.onnx", 1000)
        assert "cut short" in server.process.stderr.readline()
        assert server.ask("/recommend", request_).json == before
        shutil.copytree(new, folder, dirs_exist_ok=True)
        assert any("Reloaded" in line for line in server.process.stderr)
        after = server.ask("/recommend", request_).json
    assert after["ranker"]["checksum"] == Bundle(new).checksum
    assert (after["checksum"], after["scores"] != before["scores"]) == (before["checksum"], True)

import shlex
from importlib import import_module
from typing import NamedTuple

import pytest


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def shell(capfd, tmp_path, monkeypatch):
    """Runs a command line in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def shell(line):
        name, *arguments = shlex.split(line)
        capfd.readouterr()
        with pytest.raises(SystemExit) as ending:
            import_module(f"ctr_infer.cli.{name.removeprefix('ctr-')}").main(arguments)
        return Outcome(ending.value.code, *capfd.readouterr())

    return shell

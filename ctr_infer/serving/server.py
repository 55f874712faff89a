"""The processes and the socket of `ctr-serve`."""

import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from ctr_infer.errors import InputError
from ctr_infer.schema import Task
from ctr_infer.serving.app import create_app
from ctr_infer.serving.connection import Connection, allow_more_files
from ctr_infer.serving.models import Loader
from ctr_infer.serving.reloading import Reloader, Slot
from ctr_infer.serving.supervisor import Follower, Supervisor, Versions, shared_versions
from ctr_infer.storage.manifest import BUNDLE

BACKLOG = 2048


def serve(
    folders: Sequence[Path],
    *,
    host: str,
    port: int,
    workers: int,
    threads: int,
    device: str,
    candidates: int,
    max_wait: float,
    watch: bool,
    announce: Callable[[str], None],
) -> None:
    """Serves until SIGTERM or Ctrl-C, and then finishes the requests in flight.

    `folders` are the bundle's, and that of any ranker for what it retrieves.
    """
    # Not resolved, so that a link named `current` keeps its name when its target changes.
    name = Path(os.path.normpath(folders[0].absolute())).name
    reloader = Reloader(folders, watch=watch)
    load = Loader(name, Task(BUNDLE.read(folders[0])["task"]), candidates, threads, device)
    allow_more_files()

    @contextmanager
    def listening() -> Iterator[socket.socket]:
        with _listen(host, port) as listener:
            # uvicorn raises the signal again when it has finished, and that is no failure.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            announce(f"Serving {name} at {_address(listener)}")
            yield listener

    if workers == 1:
        slot = Slot(load, folders)
        config = _config(partial(create_app, name, slot, max_wait), workers)
        config.load()
        with listening() as listener:
            reloader.start(slot)
            uvicorn.Server(config).run([listener])
        return
    with shared_versions(folders) as versions, listening() as listener:
        config = _config(partial(_worker_app, load, versions, max_wait), workers)
        supervisor = Supervisor(config, listener, versions)
        reloader.catch_sighup()  # on which uvicorn's supervisor would restart its workers
        reloader.start(supervisor)
        supervisor.run()


def _worker_app(load: Loader, versions: Versions, max_wait: float) -> FastAPI:
    return create_app(load.name, Follower(load, versions), max_wait)


def _config(make_app: Callable[[], FastAPI], workers: int) -> uvicorn.Config:
    return uvicorn.Config(
        make_app,
        factory=True,
        workers=workers,
        backlog=BACKLOG,
        loop="uvloop",
        http=Connection,
        ws="none",
        lifespan="off",
        proxy_headers=False,
        access_log=False,
        log_level="warning",
        timeout_keep_alive=75,  # a load balancer must be the one to close, often at 60 s
        timeout_lame_duck=1,  # requests already on the wire get their answers too
        timeout_graceful_shutdown=60,
        timeout_worker_healthcheck=30,  # parsing a large vocabulary holds the interpreter
    )


def _listen(host: str, port: int) -> socket.socket:
    if not host:  # to a socket that means every interface, but it is more often an unset variable
        raise InputError("the host is empty; give 0.0.0.0 to listen on every interface")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    # Connections inherit this. Without it, a body would wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

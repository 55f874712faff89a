"""The processes and the socket of `ctr-serve`."""

import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from fastapi import FastAPI
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from ctr_infer.errors import InputError
from ctr_infer.runtime.bundle import Bundle
from ctr_infer.runtime.ranker import Ranker
from ctr_infer.runtime.retriever import Retriever
from ctr_infer.serving.app import create_app
from ctr_infer.serving.connection import Connection
from ctr_infer.storage.manifest import BUNDLE


def serve(
    bundle: Path,
    *,
    host: str,
    port: int,
    workers: int,
    threads: int,
    device: str,
    announce: Callable[[str], None],
) -> None:
    """Serves until SIGTERM or Ctrl-C, and then finishes the requests in flight."""
    # Not resolved, so that a link named `current` keeps its name when its target changes.
    name = Path(os.path.normpath(bundle.absolute())).name
    load = partial(_load, name, bundle, threads, device)
    config = uvicorn.Config(
        load if workers == 1 else partial(_load_in_worker, load),
        factory=True,
        workers=workers,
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
    if workers == 1:
        config.load()
    else:
        Bundle(bundle)  # so that a damaged one is refused once, before any worker starts
    with _listen(host, port, config.backlog) as listener:
        # uvicorn raises the signal again when it has finished, and that is no failure.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        announce(f"Serving {name} at {_address(listener)}")
        if workers == 1:
            uvicorn.Server(config).run([listener])
        else:
            _supervise(config, listener)


def _load(name: str, bundle: Path, threads: int, device: str) -> FastAPI:
    kind = Ranker if BUNDLE.read(bundle)["task"] == Ranker.task else Retriever
    return create_app(name, kind(bundle, threads=threads, device=device))


def _load_in_worker(load: Callable[[], FastAPI]) -> FastAPI:
    try:
        return load()
    except InputError as error:
        logging.getLogger("uvicorn.error").error(error)
        # After any other status it would be started again. And while it tidied up, a check on
        # its health would go unanswered, and hold up the supervisor.
        os._exit(STARTUP_FAILURE)


class _Supervisor(Multiprocess):
    def terminate_all(self) -> None:
        for listener in self.sockets:  # or it would take connections that no worker will answer
            listener.close()
        super().terminate_all()


def _supervise(config: uvicorn.Config, listener: socket.socket) -> None:
    with TemporaryDirectory(prefix="ctr-serve-") as counts:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = counts  # the workers read it as they start
        supervisor = _Supervisor(config, [listener])
        supervisor.run()
    if any(each.exitcode == STARTUP_FAILURE for each in supervisor.processes):
        raise InputError("a worker could not load the bundle")


def _listen(host: str, port: int, backlog: int) -> socket.socket:
    if not host:  # to a socket that means every interface, but it is more often an unset variable
        raise InputError("the host is empty; give 0.0.0.0 to listen on every interface")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=backlog)
    # Connections inherit this. Without it, a body would wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

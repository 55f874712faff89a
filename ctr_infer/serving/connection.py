"""uvicorn's fastest HTTP parser, which by itself would wait for headers without end."""

import asyncio
import resource
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ctr_infer.serving.limits import MAX_HEADER_BYTES, MAX_SILENT_SECONDS

# The key in a request's scope of what to call if its client goes. ASGI's own way, to wait on
# `receive`, would cost each request a second task.
ON_DISCONNECT = "ctr.on_disconnect"

MOST_FILES = 10_240  # for each process, if its hard limit allows; often it starts with 1,024
SPARE_FILES = 128  # for a reload, and for connections that have only just been accepted


def allow_more_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < MOST_FILES:  # no limit is -1
        wanted = MOST_FILES if hard < 0 else min(MOST_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class Connection(HttpToolsProtocol):
    # Those that we are waiting for, longest first: for a request's headers, and between requests.
    _silent: ClassVar[dict["Connection", asyncio.TimerHandle]] = {}
    _idle: ClassVar[dict["Connection", None]] = {}
    _gathered = 0  # bytes since the last piece of a body, or the end of a request
    _unread: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        most, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= most < len(self.connections) + min(SPARE_FILES, most // 2):
            self._make_room()
        self._await_headers()

    def connection_lost(self, error: Exception | None) -> None:
        self._stop_waiting()
        self._stop_timing_the_reader()
        if self.cycle and (abandon := self.cycle.scope.get(ON_DISCONNECT)):
            abandon()  # type: ignore[operator]
        super().connection_lost(error)

    def data_received(self, data: bytes | memoryview) -> None:
        self._gathered += len(data)
        super().data_received(data)
        if self.transport.is_closing():
            return
        if self._gathered > MAX_HEADER_BYTES:
            self.send_400_response(f"the headers go on past {MAX_HEADER_BYTES:,} bytes")
        elif self.cycle is None or self.cycle.response_complete:
            self._await_headers()  # any byte stops uvicorn's own timer

    def on_headers_complete(self) -> None:
        self._stop_waiting()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._gathered = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._gathered = 0
        super().on_message_complete()
        if not self.pipeline:  # a large body pauses reading, and a hang-up would then go unseen
            self.flow.resume_reading()

    def on_response_complete(self) -> None:
        if not self.pipeline and not self.transport.is_closing():
            self._idle[self] = None
        super().on_response_complete()

    def pause_writing(self) -> None:
        """The client is not reading. To close the connection would be to wait until it does."""
        self._unread = self.loop.call_later(self.timeout_keep_alive, self.transport.abort)
        super().pause_writing()

    def resume_writing(self) -> None:
        self._stop_timing_the_reader()
        super().resume_writing()

    def _stop_timing_the_reader(self) -> None:
        if self._unread:
            self._unread.cancel()

    def _await_headers(self) -> None:
        if self not in self._silent:
            self._silent[self] = self.loop.call_later(MAX_SILENT_SECONDS, self.transport.abort)

    def _stop_waiting(self) -> None:
        self._idle.pop(self, None)
        if timer := self._silent.pop(self, None):
            timer.cancel()

    def _make_room(self) -> None:
        """Out of files, the server could not even accept a health check."""
        if oldest := next(iter(self._silent or self._idle), None):
            oldest._stop_waiting()
            oldest.transport.abort()

"""Reading and decompressing a request's body, within the limits."""

import asyncio
import time
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from starlette.exceptions import HTTPException
from starlette.requests import Request

from ctr_infer.errors import InputError
from ctr_infer.serving.limits import MAX_BODY_BYTES, MAX_BODY_SECONDS

SMALL_BYTES = 2**16  # uvicorn holds this much for a connection, whether or not we read it
LARGE_BODIES = 32
CLIENT_GONE = 499  # as nginx logs it. Nobody receives it, but it is counted
WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}


class Bodies:
    """Holds only a few large bodies at a time. The rest wait in their senders' sockets."""

    def __init__(self) -> None:
        self._room = asyncio.Semaphore(LARGE_BODIES)

    @asynccontextmanager
    async def hold(self, request: Request, patience: float) -> AsyncIterator[tuple[bytes, float]]:
        """The body, and the seconds left after waiting for room. With none, `TimeoutError`."""
        declared = request.headers.get("content-length")  # a chunked body has none
        if declared and int(declared) > MAX_BODY_BYTES:
            raise _too_large("the body")
        if declared and int(declared) <= SMALL_BYTES:
            yield await _read(request), patience
            return
        deadline = time.monotonic() + patience
        async with asyncio.timeout(patience):
            await self._room.acquire()
        try:
            patience = deadline - time.monotonic()  # the upload itself is the client's time
            yield await _read(request), patience
        finally:
            self._room.release()


async def _read(request: Request) -> bytes:
    body = bytearray()
    with suppress(TimeoutError):
        async with asyncio.timeout(MAX_BODY_SECONDS):
            while True:
                if (event := await request.receive())["type"] == "http.disconnect":
                    raise HTTPException(CLIENT_GONE, "the client left")
                body += event.get("body", b"")
                if len(body) > MAX_BODY_BYTES:
                    raise _too_large("the body")
                if not event.get("more_body"):
                    return bytes(body)
    message = f"the whole body must arrive within {MAX_BODY_SECONDS} seconds"
    raise HTTPException(408, message, {"connection": "close"})


def decompressed(body: bytes, encoding: str) -> bytes:
    """`encoding` is the Content-Encoding header."""
    if (encoding := encoding.lower()) in ("", "identity"):
        return body
    if encoding not in WINDOW_BITS:
        raise HTTPException(415, f"Content-Encoding must be gzip or deflate, not {encoding!r}")
    stream = zlib.decompressobj(WINDOW_BITS[encoding])
    try:
        plain = stream.decompress(body, MAX_BODY_BYTES + 1)
    except zlib.error as error:
        raise InputError(f"the body is not {encoding} data ({error})") from None
    if len(plain) > MAX_BODY_BYTES:
        raise _too_large("the decompressed body")
    if not stream.eof or stream.unused_data:
        raise InputError(f"the body is not one whole {encoding} stream")
    return plain


def _too_large(what: str) -> HTTPException:
    return HTTPException(413, f"{what} is larger than the limit of {MAX_BODY_BYTES:,} bytes")

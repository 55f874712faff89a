"""uvicorn's fastest HTTP parser, which by itself would gather headers without end."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ctr_infer.serving.limits import MAX_HEADER_BYTES


class Connection(HttpToolsProtocol):
    _gathered = 0  # bytes since the last piece of a body, or the end of a request

    def data_received(self, data: bytes) -> None:
        self._gathered += len(data)
        super().data_received(data)
        if self._gathered > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"the headers go on past {MAX_HEADER_BYTES:,} bytes")

    def on_body(self, body: bytes) -> None:
        self._gathered = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._gathered = 0
        super().on_message_complete()

"""What one request may ask of a server, so that no body can demand unbounded work or memory."""

from collections.abc import Mapping

from ctr_infer.errors import InputError
from ctr_infer.limits import MAX_CANDIDATES, MAX_HISTORY

MAX_BODY_BYTES = 4 * 2**20  # as sent, and again once decompressed
MAX_BODY_SECONDS = 10
MAX_SILENT_SECONDS = (
    10  # from a connection's opening, or a request's first byte, to its headers' end
)
MAX_HEADER_BYTES = 2**16
MAX_USERS = 4096
MAX_LISTED = 1_000_000  # about what a body holds, unless another axis is empty
MAX_PAIRS = 4_000_000  # of a candidate and a step of its user's history


def check_size(axes: Mapping[str, int]) -> None:
    """`axes` has the lengths of `U`, `N` and `T`, where there are any. Others are lists'."""
    others = dict(axes)
    users = others.pop("U", 1)
    if users == 0:
        raise InputError("a request needs at least one user")
    # An empty axis makes tensors free to send, but not the other axes free to compute.
    candidates, steps = (max(others.pop(axis, 1), 1) for axis in "NT")
    for what, count, most in (
        ("users", users, MAX_USERS),
        ("steps of history", steps, MAX_HISTORY),
        ("users x members of a list", users * max(others.values(), default=0), MAX_LISTED),
        ("candidates", users * candidates, MAX_CANDIDATES),
        ("users x candidates x steps of history", users * candidates * steps, MAX_PAIRS),
    ):
        if count > most:
            raise InputError(f"a request may have at most {most:,} {what}, and this has {count:,}")

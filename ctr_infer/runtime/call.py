"""What a server learns of one request while a model works on it, and how it calls the work off."""

from collections import defaultdict
from contextvars import ContextVar


class AbandonedError(Exception):
    """Nobody is waiting for the answer any more."""


class Call:
    """Models report to the one that `CALL` holds in their thread, if it holds any."""

    def __init__(self) -> None:
        self.is_abandoned = False  # another thread may set it, and work stops at the next slice
        # By a bundle's checksum and then its input: the ids given, and the unknown among them.
        self.ids: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)

    def count(self, checksum: str, name: str, ids: int, unknown: int) -> None:
        before = self.ids[checksum].get(name, (0, 0))
        self.ids[checksum][name] = before[0] + ids, before[1] + unknown

    def unknown(self, checksum: str) -> dict[str, int]:
        return {name: unknown for name, (_, unknown) in self.ids[checksum].items() if unknown}


CALL: ContextVar[Call | None] = ContextVar("call", default=None)

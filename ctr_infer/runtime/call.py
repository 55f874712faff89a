"""What a server learns of one request while a model works on it, and how it calls the work off."""

from collections import defaultdict
from collections.abc import Mapping
from contextvars import ContextVar


class Call:
    """Models report to the one that `CALL` holds in their thread, if it holds any."""

    def __init__(self) -> None:
        # By a bundle's checksum and then its input: the ids given, and the unknown among them.
        self.ids: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)

    def check_size(self, axes: Mapping[str, int]) -> None:
        """The request has so many steps `T` and candidates `N`. To raise is to refuse it."""

    def before_run(self) -> None:
        """A graph is about to run on one slice. To raise is to call off the rest."""

    def count(self, checksum: str, name: str, ids: int, unknown: int) -> None:
        before = self.ids[checksum].get(name, (0, 0))
        self.ids[checksum][name] = before[0] + ids, before[1] + unknown

    def unknown(self, checksum: str) -> dict[str, int]:
        return {name: unknown for name, (_, unknown) in self.ids[checksum].items() if unknown}


CALL: ContextVar[Call | None] = ContextVar("call", default=None)

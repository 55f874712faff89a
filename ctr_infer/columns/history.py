"""A further history: a list of items, oldest first, of which the newest are kept."""

import re
from typing import Any

from ctr_infer.columns.lists import ListCodec
from ctr_infer.limits import MAX_FIELD_BYTES


class HistoryCodec(ListCodec):
    longest, keeps_last = MAX_FIELD_BYTES, True

    def ids_in(self, cell: str) -> list[Any]:
        """A list that went through numpy has the item 7 as 7.0."""
        return [re.sub(r"^(-?\d+)\.0+$", r"\1", each) for each in self.members(cell)]

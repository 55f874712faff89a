"""Names of columns, which match whatever their letter case and spacing."""

import re
from functools import cache
from unicodedata import normalize

TYPED_NAME = re.compile(r"(.+):(token|token_seq|float|float_seq)")
"""A header as RecBole writes it."""


@cache
def fold(name: str) -> str:
    """What `User ID`, `userId` and `user_id:token` have in common."""
    bare = typed[1] if (typed := TYPED_NAME.fullmatch(name)) else name
    return re.sub(r"[\s_-]", "", normalize("NFC", bare).casefold())

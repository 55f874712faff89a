"""Names of columns, which match whatever their letter case and spacing."""

import re
from functools import cache
from unicodedata import normalize


@cache
def fold(name: str) -> str:
    """What `User ID`, `userId` and `user_id` have in common."""
    return re.sub(r"[\s_-]", "", normalize("NFC", name).casefold())

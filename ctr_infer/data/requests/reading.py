"""The one way from files to a trained model's requests."""

from collections.abc import Sequence
from dataclasses import dataclass

from ctr_infer.data.options import Data


@dataclass(frozen=True)
class Files:
    """Each can be read more than once."""

    data: Data
    history: Data | None
    items: Data | None
    users: Data | None
    by: Sequence[str]
    memory: float

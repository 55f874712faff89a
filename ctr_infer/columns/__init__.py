"""One file for each kind of column, with what its values mean in files, requests and graphs."""

from ctr_infer.columns.category import CategoryCodec
from ctr_infer.columns.codec import Codec
from ctr_infer.columns.history import HistoryCodec
from ctr_infer.columns.lists import ListCodec
from ctr_infer.columns.number import NumberCodec
from ctr_infer.columns.time import TimeCodec
from ctr_infer.columns.vector import VectorCodec
from ctr_infer.columns.vocabulary import Vocabulary
from ctr_infer.columns.weighted import WeightedCodec
from ctr_infer.schema import Column, Kind

_CODECS: dict[Kind, type[Codec]] = {
    Kind.CATEGORY: CategoryCodec,
    Kind.LIST: ListCodec,
    Kind.NUMBER: NumberCodec,
    Kind.TIME: TimeCodec,
    Kind.VECTOR: VectorCodec,
    Kind.WEIGHTED: WeightedCodec,
    Kind.HISTORY: HistoryCodec,
}
_NO_IDS = Vocabulary([])


def codec_of(column: Column, vocabulary: Vocabulary = _NO_IDS) -> Codec:
    """Without a vocabulary, every id is unknown."""
    return _CODECS[column.kind](column, vocabulary)

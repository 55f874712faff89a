"""Raw values to arrays. Training and serving both come here, so that they cannot drift apart."""

from ctr_infer.columns.vocabulary import Vocabulary
from ctr_infer.encoding.encoding import Encoding

__all__ = ["Encoding", "Vocabulary"]

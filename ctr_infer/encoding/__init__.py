"""Raw values to arrays. Training and serving both come here, so that they cannot drift apart."""

from ctr_infer.encoding.encoding import Encoding
from ctr_infer.encoding.vocabulary import Vocabulary

__all__ = ["Encoding", "Vocabulary"]

"""The largest inputs that ctr-infer takes. Anything past them is refused before work starts."""

MAX_HISTORY = 10_000  # events that a model reads; of a longer history it keeps the newest
MAX_CANDIDATES = 100_000  # for one user in one request
CANDIDATES = 200  # that a retriever hands to a ranker, unless told otherwise
MAX_COLUMNS = 1000  # in the files of one log
MAX_FIELD_BYTES = 1 << 22
MAX_LINE_BYTES = 1 << 24
MAX_LIST_LENGTH = 10_000  # of a list of tags or the like, which is not a history
MAX_VECTOR_LENGTH = 8192
EXACT_IN_FLOAT32 = 2**24  # bounds a code, and the index of a member that has a weight
MAX_MEMBERS = 64  # of such a list are kept, so that one long list cannot widen every row

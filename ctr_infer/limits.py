"""The largest inputs that ctr-infer takes. Anything past them is refused before work starts."""

MAX_HISTORY = 10_000  # events that a model reads; of a longer history it keeps the newest
MAX_CANDIDATES = 100_000  # for one user in one request

"""The routes that take raw values, as `Ranker` and `Retriever` do."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

from starlette.responses import Response

from ctr_infer.errors import InputError
from ctr_infer.runtime.ranker import Ranker
from ctr_infer.runtime.retriever import Retriever
from ctr_infer.serving.limits import check_size
from ctr_infer.serving.messages import (
    Message,
    RetrieveRequest,
    RetrieveResponse,
    ScoreRequest,
    ScoreResponse,
    UserRequest,
    json_response,
)

# Candidates scored at once. Each is padded to the longest list among them, so a hundred
# thousand together could turn a small body into gigabytes.
SLICE = 4096


class RawRoute(NamedTuple):
    name: str
    answer: Callable[[Any, bytes], Response]  # from the model and the body
    request: type[UserRequest]
    response: type[Message]


def score(ranker: Ranker, body: bytes) -> Response:
    """One user's scores for some candidates."""
    request = ScoreRequest.parse(body)
    steps, count = _length(request, "history"), _length(request, "candidates")
    check_size({"T": steps})
    check_size({"N": count, "T": min(steps, ranker.bundle.schema.max_history)})
    scores = []
    for start in range(0, max(count, 1), SLICE):
        part = {
            column: values[start : start + SLICE] if type(values) is list else values
            for column, values in request.candidates.items()
        }
        scores += ranker.score(**dict(request, candidates=part)).tolist()
    return json_response({"scores": scores})


def retrieve(retriever: Retriever, body: bytes) -> Response:
    """One user's best items."""
    request = RetrieveRequest.parse(body)
    check_size({"T": _length(request, "history")})
    items, scores = retriever.top(**dict(request))
    return json_response({"items": items, "scores": scores.tolist()})


def _length(request: UserRequest, argument: str) -> int:
    """Of its lists. What else it holds is for the runtime to judge."""
    columns = getattr(request, argument) or {}
    lengths = [(name, len(values)) for name, values in columns.items() if type(values) is list]
    for (first, wanted), (name, length) in pairwise(lengths):
        if length != wanted:
            raise InputError(
                f"{argument}: {name!r} has {length} values, but {first!r} has {wanted}"
            )
    return lengths[0][1] if lengths else 0


ROUTES = {
    Ranker.task: RawRoute("score", score, ScoreRequest, ScoreResponse),
    Retriever.task: RawRoute("retrieve", retrieve, RetrieveRequest, RetrieveResponse),
}

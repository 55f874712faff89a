"""The routes that take raw values, as `Ranker` and `Retriever` do."""

from collections.abc import Callable
from typing import Any, NamedTuple

from starlette.responses import Response

from ctr_infer.runtime.ranker import Ranker
from ctr_infer.runtime.retriever import Retriever
from ctr_infer.serving.limits import check_size
from ctr_infer.serving.messages import (
    Columns,
    Message,
    RetrieveRequest,
    RetrieveResponse,
    ScoreRequest,
    ScoreResponse,
    UserRequest,
    json_response,
)


class RawRoute(NamedTuple):
    name: str
    answer: Callable[[Any, bytes], Response]  # from the model and the body
    request: type[UserRequest]
    response: type[Message]


def score(ranker: Ranker, body: bytes) -> Response:
    """One user's scores for some candidates."""
    request = ScoreRequest.parse(body)
    steps = _length(request.history)
    check_size({"T": steps})
    read = min(steps, ranker.bundle.schema.max_history)
    check_size({"N": _length(request.candidates), "T": read})
    return json_response({"scores": ranker.score(**dict(request)).tolist()})


def retrieve(retriever: Retriever, body: bytes) -> Response:
    """One user's best items."""
    request = RetrieveRequest.parse(body)
    check_size({"T": _length(request.history)})
    items, scores = retriever.top(**dict(request))
    return json_response({"items": items, "scores": scores.tolist()})


def _length(columns: Columns | None) -> int:
    return max((len(each) for each in (columns or {}).values() if type(each) is list), default=0)


ROUTES = {
    Ranker.task: RawRoute("score", score, ScoreRequest, ScoreResponse),
    Retriever.task: RawRoute("retrieve", retrieve, RetrieveRequest, RetrieveResponse),
}

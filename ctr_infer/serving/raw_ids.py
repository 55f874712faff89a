"""The routes that take raw values, as `Ranker` and `Retriever` do."""

from typing import TYPE_CHECKING

from starlette.responses import Response

from ctr_infer.runtime.ranker import Ranker
from ctr_infer.serving.limits import check_size
from ctr_infer.serving.messages import Columns, RetrieveRequest, ScoreRequest, json_response

if TYPE_CHECKING:
    from ctr_infer.runtime.retriever import Retriever


def score(ranker: Ranker, body: bytes) -> Response:
    request = ScoreRequest.parse(body)
    steps = _length(request.history)
    check_size({"T": steps})
    read = min(steps, ranker.bundle.schema.max_history)
    check_size({"N": _length(request.candidates), "T": read})
    return json_response({"scores": ranker.score(**dict(request)).tolist()})


def retrieve(retriever: "Retriever", body: bytes) -> Response:
    request = RetrieveRequest.parse(body)
    check_size({"T": _length(request.history)})
    items, scores = retriever.top(**dict(request))
    return json_response({"items": items, "scores": scores.tolist()})


def _length(columns: Columns | None) -> int:
    return max((len(each) for each in (columns or {}).values() if type(each) is list), default=0)

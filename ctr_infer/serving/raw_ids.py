"""The routes that take raw values, as `Ranker`, `Retriever` and `Recommender` do."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from starlette.responses import Response

from ctr_infer.errors import InputError
from ctr_infer.runtime.call import Call
from ctr_infer.runtime.ranker import Ranker
from ctr_infer.runtime.retriever import Retriever
from ctr_infer.runtime.served import Served
from ctr_infer.schema import Group, Input
from ctr_infer.serving.limits import check_size
from ctr_infer.serving.messages import (
    Message,
    RecommendRequest,
    RecommendResponse,
    RetrieveRequest,
    RetrieveResponse,
    ScoreRequest,
    ScoreResponse,
    UserRequest,
    json_response,
)
from ctr_infer.serving.models import Models
from ctr_infer.storage.arrays import Arrays


class RawRoute(NamedTuple):
    answer: Callable[[Models, bytes, Call], Response]
    request: type[UserRequest]
    response: type[Message]
    inputs: Sequence[Input]

    @property
    def name(self) -> str:
        return self.answer.__name__


def routes_of(models: Models) -> list[RawRoute]:
    inputs = models.model.bundle.inputs
    if isinstance(models.model, Ranker):
        return [RawRoute(score, ScoreRequest, ScoreResponse, inputs)]
    routes = [RawRoute(retrieve, RetrieveRequest, RetrieveResponse, inputs)]
    if models.recommender:
        asked = [each for each in models.recommender.inputs if each.group != Group.CANDIDATE]
        routes.append(RawRoute(recommend, RecommendRequest, RecommendResponse, asked))
    return routes


def score(models: Models, body: bytes, call: Call) -> Response:
    """One user's scores for some candidates."""
    request, ranker = ScoreRequest.parse(body), models.model
    assert isinstance(ranker, Ranker)
    _check_ranking(ranker, _length(request, "history"), _length(request, "candidates"))
    labels = ranker.scores(**vars(request))
    fields = {"scores": next(iter(labels.values())).tolist()}
    return json_response(fields | _outputs(ranker, labels) | _about(ranker, call))


def retrieve(models: Models, body: bytes, call: Call) -> Response:
    """One user's best items."""
    request, retriever = RetrieveRequest.parse(body), models.model
    assert isinstance(retriever, Retriever)
    check_size({"T": _length(request, "history")})
    items, scores = retriever.top(**vars(request))
    return json_response({"items": items, "scores": scores.tolist()} | _about(retriever, call))


def recommend(models: Models, body: bytes, call: Call) -> Response:
    """One user's best items, in the ranker's order."""
    request, recommender = RecommendRequest.parse(body), models.recommender
    assert recommender
    ranker, options = recommender.ranker, dict(request)
    _check_ranking(ranker, _length(request, "history"), request.k)
    asking = {name: options.pop(name) for name in UserRequest.model_fields}
    (best,) = recommender.with_weights(options.pop("weights")).ranked([asking], **options)
    fields = {"items": best.ids, "scores": best.scores.tolist()} | _outputs(ranker, best.labels)
    return json_response(fields | _about(models.model, call) | {"ranker": _about(ranker, call)})


def _check_ranking(ranker: Ranker, steps: int, candidates: int) -> None:
    check_size({"T": steps})
    check_size({"N": candidates, "T": min(steps, ranker.bundle.schema.max_history)})


def _outputs(ranker: Ranker, labels: Arrays) -> dict[str, Any]:
    if len(labels) == 1:  # which `scores` has already
        return {}
    return {ranker.labels[label]: scores.tolist() for label, scores in labels.items()}


def _about(model: Served, call: Call) -> dict[str, Any]:
    checksum = model.bundle.checksum
    return {"checksum": checksum, "unknown_ids": call.unknown(checksum)}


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

"""The routes that take raw values, as `Ranker`, `Retriever` and `Recommender` do."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from starlette.responses import Response

from ctr_infer.runtime.bundle_runner import BundleRunner
from ctr_infer.runtime.call import Call
from ctr_infer.runtime.ranker import Ranker
from ctr_infer.runtime.retriever import Retriever
from ctr_infer.schema import Group, Input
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
    labels = ranker.scores(**vars(request))
    fields = {"scores": next(iter(labels.values())).tolist()}
    return json_response(fields | _outputs(ranker, labels) | _about(ranker, call))


def retrieve(models: Models, body: bytes, call: Call) -> Response:
    """One user's best items."""
    request, retriever = RetrieveRequest.parse(body), models.model
    assert isinstance(retriever, Retriever)
    items, scores = retriever.top(**vars(request))
    return json_response({"items": items, "scores": scores.tolist()} | _about(retriever, call))


def recommend(models: Models, body: bytes, call: Call) -> Response:
    """One user's best items, in the ranker's order."""
    request, recommender = RecommendRequest.parse(body), models.recommender
    assert recommender
    ranker, options = recommender.ranker, dict(request)
    asking = {name: options.pop(name) for name in UserRequest.model_fields}
    (best,) = recommender.with_weights(options.pop("weights")).ranked([asking], **options)
    fields = {"items": best.ids, "scores": best.scores.tolist()} | _outputs(ranker, best.labels)
    return json_response(fields | _about(models.model, call) | {"ranker": _about(ranker, call)})


def _outputs(ranker: Ranker, labels: Arrays) -> dict[str, Any]:
    if len(labels) == 1:  # which `scores` has already
        return {}
    return {ranker.labels[label]: scores.tolist() for label, scores in labels.items()}


def _about(model: BundleRunner, call: Call) -> dict[str, Any]:
    checksum = model.bundle.checksum
    return {"checksum": checksum, "unknown_ids": call.unknown(checksum)}

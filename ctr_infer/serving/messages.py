"""The JSON that the routes take and give. `/openapi.json` is made from these definitions."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json, to_json
from starlette.exceptions import HTTPException
from starlette.responses import Response

from ctr_infer.errors import InputError
from ctr_infer.limits import MAX_CANDIDATES

# The runtime checks the values, and its messages name the column.
Columns = dict[str, Any]
# Each entry costs an object, and each bad one an error too, so there must not be millions.
MOST_ENTRIES = 4096
FEW = Field(max_length=MOST_ENTRIES, fail_fast=True)
LONGEST_ERROR = 1000  # characters


def json_response(fields: Mapping[str, Any], **options: Any) -> Response:
    return Response(to_json(fields, inf_nan_mode="null"), media_type="application/json", **options)


def error_response(error: HTTPException) -> Response:
    """A message may quote a value of any size, with the cause on either side of it."""
    text, half = error.detail, LONGEST_ERROR // 2
    text = text if len(text) <= LONGEST_ERROR else f"{text[:half]} ... {text[-half:]}"
    return json_response({"error": text}, status_code=error.status_code, headers=error.headers)


class Message(BaseModel):
    model_config = ConfigDict(strict=True)

    @classmethod
    def parse(cls, text: bytes) -> Self:
        try:
            fields = from_json(text, allow_inf_nan=False)
        except ValueError as error:
            constant = re.search(rb"[\[:,]\s*(NaN|-?Infinity)\b", text)
            advice = f". JSON has no {constant[1].decode()}: send null" if constant else ""
            raise InputError(f"the body is not valid JSON: {error}{advice}") from None
        if not isinstance(fields, dict) or len(fields) > MOST_ENTRIES:
            raise InputError("the body must be a JSON object, with a request's few keys")
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors(include_url=False)[0]
            raise InputError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None


class UserRequest(Message, extra="forbid"):
    user: Columns | None = None
    history: Columns | None = None
    context: Columns | None = None


class ScoreRequest(UserRequest):
    """The arguments of `Ranker.score`."""

    candidates: Columns


class Answer(Message):
    checksum: str = Field(description="That of the bundle that answered.")
    unknown_ids: dict[str, int] = Field(description="By input, if the model lacks any.")


class ScoreResponse(Answer):
    """A model of several labels also gives each output, as `score` and `score.<name>`."""

    scores: list[float | None] = Field(description="In the candidates' order.")


class RetrieveRequest(UserRequest):
    """The arguments of `Retriever.top`."""

    k: int = Field(default=10, ge=1, le=MAX_CANDIDATES)
    keep_seen: bool | None = Field(default=None, description="By default, the bundle's `repeats`.")
    only: list[Any] | None = Field(default=None, description="The ids to choose among.")
    exclude: list[Any] | None = Field(default=None, description="The ids to leave out.")


class RetrieveResponse(Answer):
    items: list[str] = Field(description="Best first.")
    scores: list[float | None]


class RecommendRequest(RetrieveRequest):
    """The arguments of `Recommender.top`."""

    weights: Annotated[dict[str, float], FEW] | None = Field(
        default=None, description="Each label's weight in the order. By default, the first's is 1."
    )


class RecommendResponse(RetrieveResponse):
    """A ranker of several labels also gives each output, as `score` and `score.<name>`."""

    ranker: Answer


class ErrorResponse(Message):
    error: str


# The Open Inference Protocol's, with Triton's extension for binary tensors. Its clients send
# keys and parameters of their own, so those that we do not know are ignored.


class InferParameters(Message):
    binary_data_output: bool = False


class InputParameters(Message):
    binary_data_size: int | None = Field(default=None, ge=0)


class OutputParameters(Message):
    binary_data: bool | None = None
    classification: Any = Field(default=None, description="Not supported.")
    shared_memory_region: Any = Field(default=None, description="Not supported.")


class InferInput(Message):
    name: str
    datatype: str
    shape: Annotated[list[Annotated[int, Field(ge=0, lt=2**63)]], FEW]
    data: list[Any] | None = Field(default=None, description="Flat in row-major order, or nested.")
    parameters: InputParameters | None = None


class RequestedOutput(Message):
    name: str
    parameters: OutputParameters | None = None


class InferRequest(Message):
    id: str | None = None
    inputs: Annotated[list[InferInput], FEW]
    outputs: Annotated[list[RequestedOutput], FEW] | None = None
    parameters: InferParameters | None = None

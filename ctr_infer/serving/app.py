"""The routes."""

from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from ctr_infer.runtime.served import Served
from ctr_infer.serving.inference import VERSION, Graph
from ctr_infer.serving.messages import (
    ErrorResponse,
    InferRequest,
    error_response,
)
from ctr_infer.serving.metrics import ServerMetrics
from ctr_infer.serving.openapi import in_path, request_schemas, takes
from ctr_infer.serving.raw_ids import ROUTES, RawRoute
from ctr_infer.serving.worker import Worker


def create_app(name: str, model: Served) -> FastAPI:
    app = FastAPI(
        title=name,
        version=version("ctr-infer"),
        docs_url=None,  # both pages would have the browser load scripts from another host
        redoc_url=None,
        redirect_slashes=False,
        # No variable in the environment may start an exporter.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        responses={"4XX": {"model": ErrorResponse}},
    )
    graph, metrics = Graph(name, model.session), ServerMetrics(name)
    worker, raw = Worker(metrics), ROUTES[model.task]
    _add_raw_ids(app, model, raw, worker)
    _add_protocol(app, graph, worker)
    app.get("/metrics", response_class=PlainTextResponse)(metrics.response)

    @app.exception_handler(HTTPException)
    async def refuse(request: Request, error: HTTPException) -> Response:
        return error_response(error)

    @app.exception_handler(Exception)
    async def fail(request: Request, error: Exception) -> Response:
        return error_response(HTTPException(500, "the server failed; its log has the cause"))

    async def no_route(scope: Scope, receive: Receive, send: Send) -> None:
        advice = f"raw ids go to /{raw.name}, and /openapi.json lists the rest"
        raise HTTPException(404, f"there is no route {scope['path']}; {advice}")

    app.router.default = no_route
    app.openapi()["components"]["schemas"] |= request_schemas(raw.request, model.bundle, graph)
    return app


def _add_raw_ids(app: FastAPI, model: Served, route: RawRoute, worker: Worker) -> None:
    async def raw_ids(request: Request) -> Response:
        return await worker.answer(route.name, request, partial(route.answer, model))

    app.post(
        f"/{route.name}",
        name=route.name,
        description=route.answer.__doc__,
        response_model=route.response,
        openapi_extra=takes(route.request),
    )(raw_ids)


def _add_protocol(app: FastAPI, graph: Graph, worker: Worker) -> None:
    """The Open Inference Protocol."""

    def check_model(request: Request) -> None:
        asked = {"version": VERSION, **request.path_params}
        if asked != {"version": VERSION, "model": graph.name}:
            raise HTTPException(
                404,
                f"there is no version {asked['version']!r} of a model {asked['model']!r}; "
                f"this server has version {VERSION} of {graph.name!r}",
            )

    async def infer(request: Request) -> Response:
        """Runs the graph on tensors, given as JSON or by the binary tensor extension."""
        check_model(request)
        return await worker.answer("infer", request, partial(graph.infer, headers=request.headers))

    async def model_metadata(request: Request) -> dict[str, Any]:
        check_model(request)
        return graph.metadata()

    async def model_ready(request: Request) -> dict[str, Any]:
        check_model(request)
        return {"name": graph.name, "ready": True}

    for path, values in (
        ("/v2/models/{model}", {"model": graph.name}),
        ("/v2/models/{model}/versions/{version}", {"model": graph.name, "version": VERSION}),
    ):
        parameters = in_path(values)
        app.post(f"{path}/infer", openapi_extra=parameters | takes(InferRequest))(infer)
        app.get(f"{path}/ready", openapi_extra=parameters)(model_ready)
        app.get(path, openapi_extra=parameters)(model_metadata)

    @app.get("/v2/health/live")
    @app.get("/v2/health/ready")
    async def health() -> dict[str, bool]:
        """A worker takes connections only once its model is loaded."""
        return {"live": True, "ready": True}

    @app.get("/v2")
    @app.get("/v2/", include_in_schema=False)  # the protocol's documents have both
    async def server_metadata() -> dict[str, Any]:
        return {"name": "ctr-serve", "version": app.version, "extensions": ["binary_tensor_data"]}

"""The routes."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ctr_infer.serving.inference import VERSION
from ctr_infer.serving.messages import (
    ErrorResponse,
    InferRequest,
    error_response,
)
from ctr_infer.serving.metrics import ServerMetrics
from ctr_infer.serving.models import InService
from ctr_infer.serving.openapi import in_path, request_schemas, takes
from ctr_infer.serving.raw_ids import RawRoute, routes_of
from ctr_infer.serving.worker import Worker

Endpoints = dict[str, Callable[[Request], Awaitable[Response]]]  # by path


class _Shortcut:
    """Takes a POST straight to its endpoint. FastAPI's routing costs a tenth of a request."""

    def __init__(self, app: ASGIApp, endpoints: Endpoints) -> None:
        self._app, self._endpoints = app, endpoints

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        endpoint = self._endpoints.get(scope["path"]) if scope["method"] == "POST" else None
        responder = await endpoint(Request(scope, receive)) if endpoint else self._app
        await responder(scope, receive, send)


def create_app(name: str, service: InService, max_wait: float) -> FastAPI:
    app = FastAPI(
        title=name,
        version=version("ctr-infer"),
        docs_url=None,  # both pages would have the browser load scripts from another host
        redoc_url=None,
        redirect_slashes=False,
        # No variable in the environment may start an exporter.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        responses={"4XX": {"model": ErrorResponse}, 503: {"model": ErrorResponse}},
    )
    metrics = ServerMetrics(name, service)
    worker, raw = Worker(metrics, max_wait), Endpoints()
    for route in routes_of(service.models):
        raw |= _add_raw_ids(app, service, route, worker)
    app.add_middleware(_Shortcut, endpoints=raw | _add_protocol(app, name, service, worker))
    app.get("/metrics", response_class=PlainTextResponse)(metrics.response)

    @app.exception_handler(HTTPException)
    async def refuse(request: Request, error: HTTPException) -> Response:
        return error_response(error)

    @app.exception_handler(Exception)
    async def fail(request: Request, error: Exception) -> Response:
        return error_response(HTTPException(500, "the server failed; its log has the cause"))

    async def no_route(scope: Scope, receive: Receive, send: Send) -> None:
        advice = f"raw ids go to {' or '.join(raw)}, and /openapi.json lists the rest"
        raise HTTPException(404, f"there is no route {scope['path']}; {advice}")

    def describe() -> dict[str, Any]:
        """With the columns of the models that are in service now."""
        description = FastAPI.openapi(app)
        description["components"]["schemas"] |= request_schemas(service.models)
        return description

    app.router.default = no_route
    app.openapi = describe  # type: ignore[method-assign]
    return app


def _add_raw_ids(app: FastAPI, service: InService, route: RawRoute, worker: Worker) -> Endpoints:
    async def raw_ids(request: Request) -> Response:
        return await worker.answer(
            route.name, request, lambda *each: route.answer(service.models, *each)
        )

    app.post(
        f"/{route.name}",
        name=route.name,
        description=route.answer.__doc__,
        response_model=route.response,
        openapi_extra=takes(route.request),
    )(raw_ids)
    return {f"/{route.name}": raw_ids}


def _add_protocol(app: FastAPI, name: str, service: InService, worker: Worker) -> Endpoints:
    """The Open Inference Protocol."""

    def check_model(request: Request) -> None:
        asked = {"version": VERSION, "model": name, **request.path_params}
        if asked != {"version": VERSION, "model": name}:
            raise HTTPException(
                404,
                f"there is no version {asked['version']!r} of a model {asked['model']!r}; "
                f"this server has version {VERSION} of {name!r}",
            )

    async def infer(request: Request) -> Response:
        """Runs the graph on tensors, given as JSON or by the binary tensor extension."""
        check_model(request)
        return await worker.answer(
            "infer", request, lambda body, _: service.models.endpoint.infer(body, request.headers)
        )

    async def model_metadata(request: Request) -> dict[str, Any]:
        check_model(request)
        return service.models.endpoint.metadata()

    async def model_ready(request: Request) -> dict[str, Any]:
        check_model(request)
        return {"name": name, "ready": True}

    endpoints = Endpoints()
    for path, values in (
        ("/v2/models/{model}", {"model": name}),
        ("/v2/models/{model}/versions/{version}", {"model": name, "version": VERSION}),
    ):
        parameters = in_path(values)
        endpoints[f"{path}/infer".format(**values)] = infer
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

    return endpoints

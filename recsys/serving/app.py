"""The routes. The event loop only moves bytes; answers are worked out on threads, so a slow one delays no other."""

import asyncio
import gc
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib import metadata, resources
from itertools import takewhile
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.openapi.utils import get_openapi
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.staticfiles import StaticFiles

from recsys.errors import InputError, StoreError
from recsys.experiments.exposures import ExposureLog
from recsys.progress import log
from recsys.project import Project
from recsys.serving import bodies, fields
from recsys.serving.access import Access
from recsys.serving.answers import Answers
from recsys.serving.lineup import Follower
from recsys.serving.metrics import Metrics

THREADS = 64
MAX_IN_FLIGHT = 512
"""Requests in one worker at once. Any more are refused, rather than left to wait."""

_PAGE = resources.files("recsys.serving") / "page"
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": bodies.Problem, "description": meaning}
    for status, meaning in {
        401: "The token is missing or wrong",
        403: "Only localhost is answered",
        413: "The body is too large",
        422: "A field is wrong",
        429: "Too many requests at once",
        503: "The online store is down",
    }.items()
}


def create_app(project: Project, access: Access, shares_metrics: bool = False) -> FastAPI:
    follower = Follower(project)
    exposures, metrics = ExposureLog(follower.workdir.root / "experiments"), Metrics(follower, shares_metrics)
    answers, desk = Answers(follower, exposures, metrics), _Desk(metrics)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        gc.freeze()  # or each full collection walks all that has been imported
        follower.start()
        yield
        follower.stop()
        desk.threads.shutdown()
        exposures.close()

    app = FastAPI(title="recsys", version=metadata.version("context-recsys"), lifespan=lifespan, redoc_url=None)

    def route(
        path: str,
        summary: str,
        work: Callable[..., BaseModel],
        answer: type[BaseModel],
        body: type[BaseModel] | None = None,
        guard: Access = access,
    ) -> None:
        extra: dict[str, Any] = {"security": [{"token": []}]} if guard.token else {}
        if body:
            schema = {"$ref": f"#/components/schemas/{body.__name__}"}
            extra["requestBody"] = {"required": True, "content": {"application/json": {"schema": schema}}}
        endpoint, methods = desk.endpoint(path, guard, work, body), ["POST" if body else "GET"]
        app.add_api_route(
            path,
            endpoint,
            methods=methods,
            name=path[1:],
            summary=summary,
            response_model=answer,
            responses=_PROBLEMS,
            openapi_extra=extra,
        )

    route("/recommend", "The best items for a request", answers.recommend, bodies.Recommendation, bodies.RecommendBody)
    route("/price", "The market and the tailored value of a record", answers.price, bodies.Price, bodies.PriceBody)
    route("/features", "Online features, by name", answers.features, bodies.FeatureValues, bodies.FeaturesBody)
    route("/form", "The fields that the page shows", lambda: fields.form(follower.lineup.live), fields.Form)
    route("/healthz", "Whether the store answers", answers.health, bodies.Health, guard=Access(is_open=True))

    @app.get("/metrics", include_in_schema=False)
    def prometheus(request: Request) -> Response:
        access.check(request.headers)
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return Response((_PAGE / "index.html").read_bytes(), headers=_PAGE_HEADERS, media_type="text/html")

    def openapi() -> dict[str, Any]:
        return fields.with_own_fields(
            get_openapi(title=app.title, version=app.version, routes=app.routes), follower.lineup.live.config
        )

    app.mount("/page", StaticFiles(directory=str(_PAGE)))
    app.openapi = openapi  # type: ignore[method-assign]
    return app


class _Desk:
    """What every call goes through: the guard, the limits, a thread, the wording of errors, and the metrics."""

    def __init__(self, metrics: Metrics) -> None:
        self.threads, self._metrics, self._in_flight = ThreadPoolExecutor(THREADS), metrics, 0

    def endpoint(
        self, path: str, access: Access, work: Callable[..., BaseModel], body: type[BaseModel] | None
    ) -> Callable[[Request], Awaitable[Response]]:
        seconds = self._metrics.seconds.labels(path)

        async def handle(request: Request) -> Response:
            start = time.perf_counter()
            self._in_flight += 1
            try:
                access.check(request.headers)
                if self._in_flight > MAX_IN_FLIGHT:
                    raise HTTPException(429, f"Over {MAX_IN_FLIGHT} requests are waiting.", {"Retry-After": "1"})
                given = (
                    [body.model_validate_json(await _read(request)), "x-recsys-trial" in request.headers]
                    if body
                    else []
                )
                answer, status, headers = (
                    await asyncio.get_running_loop().run_in_executor(self.threads, work, *given),
                    200,
                    None,
                )
            except Exception as error:
                problem = _as_http(error)
                answer, status, headers = bodies.Problem(detail=problem.detail), problem.status_code, problem.headers
            finally:
                self._in_flight -= 1
            seconds.observe(time.perf_counter() - start)
            self._metrics.requests.labels(path, status).inc()
            return Response(answer.model_dump_json(), status, headers, "application/json")

        return handle


async def _read(request: Request) -> bytearray:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > bodies.MAX_BODY_BYTES:
            raise HTTPException(413, f"The body is over {bodies.MAX_BODY_BYTES:,} bytes.")
    return body


def _as_http(error: Exception) -> HTTPException:
    match error:
        case HTTPException():
            return error
        case ValidationError() if error.title.endswith("Body"):
            return HTTPException(422, _describe(error))
        case InputError() | ClientDisconnect():
            return HTTPException(422, str(error).replace("\n", " "))
        case StoreError():
            return HTTPException(503, str(error), {"Retry-After": "1"})
    log.error("A request failed.", exc_info=error)
    return HTTPException(500, "The request failed. The server's log says why.")


def _describe(error: ValidationError) -> str:
    """A value that fits no type is refused once for each of them, and told once."""
    found: dict[str, str] = {}
    for problem in error.errors()[:50]:
        steps = list(takewhile(lambda step: not _is_type_name(step), problem["loc"]))
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)[1:] or "body"
        found.setdefault(
            place,
            problem["msg"]
            if len(steps) == len(problem["loc"])
            else "Input should be text, a number or, in a set, a list of them",
        )
    return " ".join(f"{place}: {message}." for place, message in list(found.items())[:5])


def _is_type_name(step: str | int) -> bool:
    return step in ("str", "int", "float", "bool") or str(step).startswith(("list[", "dict["))

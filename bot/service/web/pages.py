"""The listener for people: the queue, each run's samples, and the repositories' dashboards. It has no login."""

from datetime import UTC, datetime

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from bot.nightly.dashboard.site import page_environment
from bot.service.context import Context
from bot.service.runs.monitor import active_runs

_SHOWN_RUNS = 50


def pages_app(context: Context, *, is_local: bool) -> Starlette:
    settings, store = context.settings, context.store
    (sites := settings.sites).mkdir(exist_ok=True)
    environment = page_environment()
    environment.filters["moment"] = lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"

    def queue(_: Request) -> Response:
        page = environment.get_template("queue.html.j2").render(
            server_url=settings.server_url,
            dashboards=[name for name in settings.repositories if (sites / name / "index.html").exists()],
            hosts=context.living_hosts(),
            active=active_runs(context),
            ended=[(run, store.parts_of(run.id)) for run in store.last_reported(_SHOWN_RUNS)],
        )
        return HTMLResponse(page)

    def samples(request: Request) -> Response:
        part = request.path_params["part"]
        if not (part.isprintable() and (result := store.result(part))):
            raise HTTPException(404)
        return Response(result, media_type="application/json")

    routes = [
        Route("/", queue),
        Route("/samples/{part}.json", samples),
        Mount("/assets", StaticFiles(packages=[("templates", "dashboard")])),
        Mount("/dashboards", StaticFiles(directory=sites, html=True)),
    ]
    # Or a web page could read them, through a name of its own that it points at loopback.
    hosts = ["localhost", "127.0.0.1", "[::1]"] if is_local else ["*"]
    return Starlette(routes=routes, middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=hosts)])

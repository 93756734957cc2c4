"""The REST API."""

import hmac
from collections.abc import Awaitable, Callable
from importlib.metadata import version

from anyio import CapacityLimiter
from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline

from app.api import clinical, events, fhir, nodules, pulls, qido, stow, studies, uploads, wado
from app.api.schemas import Health
from app.clock import Clock
from app.database import Database
from app.files import Files
from app.settings import Settings
from cad_core.report import DISCLAIMER


def create_api(settings: Settings, database: Database, files: Files, clock: Clock, token: str) -> FastAPI:
    # The token is typed into /docs, so that page runs only script that is installed here and calls no other host.
    api = FastAPIOffline(
        title="Nodulant",
        version=version("nodulant"),
        description=DISCLAIMER,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
    )
    api.state.database, api.state.files, api.state.clock = database, files, clock
    api.state.settings, api.state.uploads = settings, CapacityLimiter(settings.max_associations)
    # The dependency only describes the scheme. The middleware enforces it, for unknown paths and methods too.
    for part in (studies, uploads, pulls, clinical, nodules, events, fhir):
        api.include_router(part.router, prefix="/api/v1", dependencies=[Depends(HTTPBearer(auto_error=False))])
    for part in (stow, qido, wado):
        api.include_router(part.router, prefix=wado.ROOT, dependencies=[Depends(HTTPBearer(auto_error=False))])

    @api.middleware("http")
    async def require_token(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        if not request.scope["path"].startswith("/api"):
            return await call_next(request)
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode("latin-1"), token.encode()):
            return JSONResponse({"detail": "A valid bearer token is needed."}, 401, {"WWW-Authenticate": "Bearer"})
        response = await call_next(request)
        response.headers["Cache-Control"] = "no-store"
        return response

    @api.get("/health", tags=["service"])
    def health() -> Health:
        """200 once DICOM is listening, whatever the state of the destinations. Needs no token."""
        return Health(status="disk full" if files.full else "ok")

    return api

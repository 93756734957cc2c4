"""Puts the service's parts together, and takes them apart in order."""

import errno
import logging
import os
import signal
import socket
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import uvicorn
from fastapi import FastAPI

from app import jobs
from app.api import create_api
from app.clock import Clock
from app.database import Database
from app.delivery import Courier
from app.fetching import Fetcher
from app.files import Files
from app.intake import Intake
from app.queues import Queues
from app.review import Reviewer
from app.settings import Settings
from app.worker import JobFailed, Worker
from cad_core.errors import InputError
from dicom_io.listener import Limits, Listener

log = logging.getLogger(__name__)


def run(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT."""
    os.umask(0o077)
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, _leave)
        files = stack.enter_context(closing(Files(settings.data_dir, settings.min_free_mb)))
        database = stack.enter_context(closing(Database(settings.database)))
        token = settings.token.get_secret_value() if settings.token else files.token()
        clock = Clock()
        server = _http_server(settings, create_api(settings, database, files, clock, token))
        with _binding("HTTP", settings.http_host, settings.http_port):
            family = socket.AF_INET6 if ":" in settings.http_host else socket.AF_INET
            http = stack.enter_context(socket.create_server((settings.http_host, settings.http_port), family=family))

        with _binding("DICOM", settings.dicom_host, settings.dicom_port):
            listener = Listener(
                (settings.dicom_host, settings.dicom_port),
                settings.ae_title,
                lambda: Intake(settings, database, files, clock),
                callers=settings.allowed_callers,
                limits=Limits(settings.max_associations, settings.max_object_mb << 20, settings.idle_s),
                tls=settings.dicom_tls(),
            )
        background = stack.enter_context(ExitStack())
        stack.callback(listener.close)

        warm_up = partial(jobs.warm_up, settings.options)
        worker = Worker(warm_up, timeout_s=settings.analysis_timeout_s, memory_mb=settings.analysis_memory_mb)
        stack.callback(worker.close)
        try:
            worker.await_warm_up()
        except JobFailed as failure:  # Every study would fail.
            raise InputError(f"The models cannot be loaded: {failure}.") from None
        reviewer, courier = Reviewer(settings, database, files, worker), Courier(settings, database, files)
        fetcher = Fetcher(settings, database, files, clock)
        stack.callback(fetcher.stop)  # Before the listener closes, which would make a C-MOVE look refused.
        background.enter_context(closing(Queues(settings, database, clock, reviewer, courier, fetcher))).start()

        _announce(settings, files, listener.port, http.getsockname()[1])
        server.run([http])


def _leave(*_: object) -> None:
    """Unwind `run`, once. uvicorn passes the signal on to here when it has finished its requests."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    log.info("Stopping. Unfinished work resumes at the next start.")
    raise SystemExit(0)


def _http_server(settings: Settings, api: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        api,
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=5,
        ssl_certfile=settings.tls_certificate,
        ssl_keyfile=settings.tls_key,
    )
    try:
        config.load()
    except ssl.SSLError as error:
        raise InputError("tls_certificate and tls_key are not a matching pair in PEM format.") from error
    return uvicorn.Server(config)


@contextmanager
def _binding(protocol: str, host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        flag = f"--{protocol.lower()}-port"
        if error.errno == errno.EADDRINUSE:
            raise InputError(f"The {protocol} port {port} is already in use; choose another with {flag}.") from error
        raise InputError(f"Cannot listen for {protocol} on {host}:{port}: {error.strerror}.") from error


def _announce(settings: Settings, files: Files, dicom_port: int, http_port: int) -> None:
    scheme = "https" if settings.tls_certificate else "http"
    host = f"[{settings.http_host}]" if ":" in settings.http_host else settings.http_host
    log.info("DICOM: %s@%s:%d", settings.ae_title, settings.dicom_host, dicom_port)
    log.info("API: %s://%s:%d/docs", scheme, host, http_port)
    if not settings.token:
        log.info("The API's token is in %s", files.token_path)
    if settings.shadow:
        log.warning("Shadow mode: studies are analysed, but nothing is sent.")
    elif settings.send_to:
        log.info("Results go to %s", ", ".join(map(str, settings.send_to)))
    else:
        log.info("No --send-to is given, so results are only in the API.")

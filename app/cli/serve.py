"""`nodulant serve`."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.display import complain


def serve(
    config: Annotated[Path | None, typer.Option(envvar="NODULANT_CONFIG", help="A TOML file of settings.")] = None,
    data_dir: Annotated[
        Path | None, typer.Option(help="Where images, results and records are kept.", show_default="nodulant-data")
    ] = None,
    send_to: Annotated[
        list[str] | None, typer.Option(metavar="AE@HOST:PORT", help="A destination for results; may be repeated.")
    ] = None,
    ae_title: Annotated[str | None, typer.Option(help="Our AE title.", show_default="NODULANT")] = None,
    dicom_host: Annotated[str | None, typer.Option(help="Address for DICOM.", show_default="127.0.0.1")] = None,
    dicom_port: Annotated[int | None, typer.Option(help="Port for DICOM.", show_default="11112")] = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="AE@ADDRESS", help="A sender to let in; may be repeated. Needed beyond loopback."),
    ] = None,
    http_host: Annotated[str | None, typer.Option(help="Address for the API.", show_default="127.0.0.1")] = None,
    http_port: Annotated[int | None, typer.Option(help="Port for the API.", show_default="8000")] = None,
    threshold: Annotated[float | None, typer.Option(help="Lowest detection score that is reported.")] = None,
) -> None:
    """Receive CT by DICOM, analyse it and send the results to the PACS.

    Every setting can also be given in the TOML file or as a NODULANT_* variable.
    """
    from app.settings import SettingsError, load_settings

    flags = {
        "data_dir": data_dir,
        "send_to": send_to or None,
        "ae_title": ae_title,
        "dicom_host": dicom_host,
        "dicom_port": dicom_port,
        "allowed_callers": allow or None,
        "http_host": http_host,
        "http_port": http_port,
        "threshold": threshold,
    }
    try:
        settings = load_settings(config, {name: value for name, value in flags.items() if value is not None})
    except SettingsError as error:
        complain(error)
        raise typer.Exit(2) from error

    from app.logs import start_logging
    from app.service import run

    start_logging()
    run(settings)

"""The service's settings. Flags win over `NODULANT_*` variables, which win over the TOML file."""

import difflib
import ipaddress
import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    DirectoryPath,
    Field,
    FilePath,
    PlainValidator,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from app.clinical import ContextRules
from app.readiness import Patience
from cad_core.errors import InputError
from cad_core.options import Options
from dicom_io.listener import Caller
from dicom_io.remote import AE_TITLE, Peer
from dicom_io.selection import Profile

PREFIX = "NODULANT_"
_NOT_SETTINGS = (f"{PREFIX}TESTS_", f"{PREFIX}CONFIG")


class SettingsError(InputError):
    """The settings are wrong, so the service cannot start."""


def _items(value: Any) -> Any:
    """A list as a variable gives it, with commas between the items."""
    return [item for item in value.split(",") if item.strip()] if isinstance(value, str) else value


Port = Annotated[int, Field(ge=0, le=65535)]
Seconds = Annotated[float, Field(gt=0, le=86400)]
Destination = Annotated[Peer, PlainValidator(lambda value: Peer.parse(str(value)))]
Phrases = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_items)]
AllowedCaller = Annotated[Caller, PlainValidator(lambda value: Caller.parse(str(value)))]


class Settings(BaseSettings, Options, Profile, ContextRules):
    """docs/service.md describes each one."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, extra="forbid", frozen=True)

    data_dir: Path = Path("nodulant-data")
    min_free_mb: int = Field(500, ge=0)

    ae_title: str = Field("NODULANT", pattern=f"^{AE_TITLE}$")
    dicom_host: str = "127.0.0.1"
    dicom_port: Port = 11112
    allowed_callers: Annotated[tuple[AllowedCaller, ...], NoDecode, BeforeValidator(_items)] = ()
    max_associations: int = Field(32, ge=1)
    max_object_mb: int = Field(2048, ge=1)
    idle_s: Seconds = 120

    http_host: str = "127.0.0.1"
    http_port: Port = 8000
    token: SecretStr | None = Field(None, min_length=1)
    tls_certificate: FilePath | None = None
    tls_key: FilePath | None = None
    behind_proxy: bool = False

    short_silence_s: Seconds = 2
    long_silence_s: Seconds = 60
    broken_silence_s: Seconds = 600

    prior_wait_s: Seconds = 90
    issuers: dict[str, str] = {}
    oncology_procedures: Phrases = ()
    screening_procedures: Phrases = ()
    incidental_procedures: Phrases = ()

    detector: DirectoryPath | None = None
    library: FilePath | None = None
    growth_model: FilePath | None = None
    analysis_timeout_s: Seconds = 600
    analysis_memory_mb: int = Field(8192, ge=1)

    send_to: Annotated[tuple[Destination, ...], NoDecode, BeforeValidator(_items)] = ()
    retry_max_s: Seconds = 60

    @property
    def options(self) -> Options:
        return Options(**self.model_dump(include=set(Options.model_fields)))

    @property
    def profile(self) -> Profile:
        return Profile(**self.model_dump(include=set(Profile.model_fields)))

    @property
    def patience(self) -> Patience:
        return Patience(self.short_silence_s, self.long_silence_s, self.broken_silence_s)

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.expanduser().absolute()

    @field_validator("send_to")
    @classmethod
    def _each_once(cls, peers: tuple[Peer, ...]) -> tuple[Peer, ...]:
        return tuple(dict.fromkeys(peers))

    @model_validator(mode="after")
    def _safe_beyond_loopback(self) -> Self:
        if not _is_loopback(self.dicom_host) and not self.allowed_callers:
            raise ValueError(
                "To take DICOM beyond loopback, list the senders in allowed_callers, such as CT1@192.0.2.7"
            )
        if not _is_loopback(self.http_host) and not (self.tls_certificate or self.behind_proxy):
            raise ValueError("To serve HTTP beyond loopback, set tls_certificate and tls_key, or behind_proxy")
        if self.tls_key and not self.tls_certificate:
            raise ValueError("tls_key needs tls_certificate")
        return self


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def load_settings(config: Path | None = None, flags: Mapping[str, Any] | None = None) -> Settings:
    """Gather the settings, or raise a SettingsError that names the first wrong one."""
    in_file = _read_toml(config) if config else {}
    _check_names(in_file, Settings.model_fields)
    variables = [name.upper() for name in os.environ if name.upper().startswith(PREFIX)]
    _check_names(
        [name for name in variables if not name.startswith(_NOT_SETTINGS)],
        [PREFIX + name.upper() for name in Settings.model_fields],
    )

    class WithFile(Settings):
        @classmethod
        def settings_customise_sources(
            cls, settings_cls: type[BaseSettings], *_: Any, **sources: PydanticBaseSettingsSource
        ) -> tuple[Any, ...]:
            return sources["init_settings"], sources["env_settings"], lambda: in_file

    try:
        return WithFile(**(flags or {}))
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] == "string_pattern_mismatch":
            problem = "an AE title is 1 to 16 ASCII characters"
        raise SettingsError(f"Setting {first['loc'][0]}: {problem}." if first["loc"] else f"{problem}.") from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise SettingsError(f"{path} is not TOML in UTF-8: {error}.") from None


def _check_names(names: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            near = difflib.get_close_matches(name, known, 1)
            raise SettingsError(f"There is no setting {name}" + (f"; did you mean {near[0]}?" if near else "."))

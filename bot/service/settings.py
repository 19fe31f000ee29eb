"""The service's settings, from the environment."""

import os
import re
from collections.abc import Callable
from datetime import time
from difflib import get_close_matches
from ipaddress import IPv4Network
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from bot.core.errors import InputError

_GITHUB = "https://github.com"
_MEANINGS = {  # of those that may be required
    "PERFBOT_WEBHOOK_SECRET": "the App's webhook secret; `openssl rand -hex 32` makes one",
    "PERFBOT_DATABASE_URL": "the PostgreSQL database that the server and its workers share",
    "PERFBOT_APP_ID": "the App ID on the App's settings page",
    "PERFBOT_REPOSITORIES": "the repositories to serve, as in acme/compiler,acme/runtime",
    "PERFBOT_PRIVATE_KEY_FILE": "the .pem file from the App's settings page",
}


def _list_of(parse: Callable[[str], object], separator: str = r"[,\s]") -> BeforeValidator:
    return BeforeValidator(lambda text: [parse(word) for word in re.split(separator, text) if word])


def _matching(pattern: str, complaint: str, tidy: Callable[[str], object] = str) -> Callable[[str], object]:
    """The complaint may quote the text as `{!r}`, unless that could be a secret."""

    def parse(text: str) -> object:
        if not re.fullmatch(pattern, text, re.A):
            raise ValueError(complaint.format(text))
        return tidy(text)

    return parse


# To systemd, a comment at the end of the line is a part of the value, and its words must not be trusted.
_OWN_LINE = "a comment needs a line of its own"
_app_id = _matching(r"[\w.]+", f"it must be the App ID alone, such as 123456; {_OWN_LINE}")
_login = _matching(r"@?[\w-]+(\[bot\])?", "{!r} is not a login; " + _OWN_LINE, lambda text: text.lstrip("@").lower())
_repository = _matching(r"[\w-]+/(?!\.+$)[\w.-]+", "{!r} is not of the form OWNER/NAME")
_positive = _matching(r"(?=.*[1-9])\d{1,9}(\.\d+)?", "{!r} is not a number above zero")
_web_address = _matching(
    r"https?://[^\s@]+", "it must be an http or https address, without a password", lambda text: text.rstrip("/")
)


def _once_each(names: list[str]) -> list[str]:
    return list({name.lower(): name for name in names}.values())


def _postgres_url(text: str) -> str:
    scheme, _, rest = text.partition("://")
    if scheme not in ("postgres", "postgresql", "postgresql+psycopg"):
        raise ValueError("it must be of the form postgresql://USER:PASSWORD@HOST/DATABASE; leave it unset for SQLite")
    # Or a piece of the password would be taken for the host or the port, and an error would quote it.
    if not re.fullmatch(r"([^@]*@)?(\[[^@\]]*\]|[^@:/?]*)(:\d+)?([/?][^@]*)?", rest):
        raise ValueError("it must be of the form postgresql://USER:PASSWORD@HOST/DATABASE, with %40 for any other @")
    return f"postgresql+psycopg://{rest}"


def _time_of_day(text: str) -> time | None:
    if text.lower() == "off":
        return None
    if not (match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", text)):
        raise ValueError(f"{text!r} is neither a time in UTC, such as 03:00, nor off")
    return time(int(match[1]), int(match[2]))


def _existing_path(text: str) -> Path:
    if not (Path(text).is_absolute() and Path(text).exists()):
        raise ValueError(f"{text} is not the full path of something that exists")
    return Path(text)


def _harmless_variable(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("it must list names only, as in PATH,HTTPS_PROXY; set each variable on a line of its own")
    if name.startswith("PERFBOT_"):
        raise ValueError(f"{name} is the service's own, and a pull request could read it")
    return name


class Settings(BaseSettings):
    """A field's variable is its name in capitals, after `PERFBOT_`."""

    model_config = SettingsConfigDict(
        alias_generator=lambda name: f"PERFBOT_{name.upper()}",
        case_sensitive=True,
        enable_decoding=False,
        validate_default=False,
        frozen=True,
    )

    # From the command line.
    data: Path = Field(alias="data")
    is_server: bool = Field(alias="is_server")
    measures: bool = Field(alias="measures")

    webhook_secret: str = Field(default="", repr=False)
    app_id: Annotated[str, AfterValidator(_app_id)]
    private_key_file: Annotated[Path, AfterValidator(lambda path: path.resolve())]
    repositories: Annotated[list[str], _list_of(_repository), AfterValidator(_once_each)]
    trusted: Annotated[list[str], _list_of(_login)] = []  # in lower case
    database_url: Annotated[str, AfterValidator(_postgres_url)] = Field(default="", repr=False)  # empty for SQLite
    server_url: Annotated[str, AfterValidator(_web_address), Field(alias="GITHUB_SERVER_URL")] = _GITHUB
    given_api_url: Annotated[str, AfterValidator(_web_address), Field(alias="GITHUB_API_URL")] = ""
    nightly_at: Annotated[time | None, BeforeValidator(_time_of_day)] = time(3)  # UTC
    worker_timeout: Annotated[float, BeforeValidator(_positive)] = 60  # seconds
    time_limit: Annotated[float, BeforeValidator(_positive)] = 14400  # seconds, for one part of a run
    cache_gb: Annotated[float, BeforeValidator(_positive)] = 50
    sandbox_paths: Annotated[list[Path], _list_of(_existing_path, r"\s*,\s*|\s+(?=/)")] = []
    sandbox_env: Annotated[list[str], _list_of(_harmless_variable)] = []
    sandbox_networks: Annotated[list[IPv4Network], _list_of(IPv4Network)] = []

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, values: dict[str, Any]) -> dict[str, Any]:
        stripped = {name: value.strip() if isinstance(value, str) else value for name, value in values.items()}
        return {name: value for name, value in stripped.items() if value != ""}

    @property
    def api_url(self) -> str:
        usual = "https://api.github.com" if self.server_url == _GITHUB else f"{self.server_url}/api/v3"
        return self.given_api_url or usual

    @property
    def cache_bytes(self) -> int:
        return int(self.cache_gb * 2**30)

    @property
    def sites(self) -> Path:
        return self.data / "sites"

    def listed(self, repository: str) -> str | None:
        """As the list spells it. GitHub ignores case."""
        return next((name for name in self.repositories if name.lower() == repository.lower()), None)


def read_settings(data: Path, *, is_server: bool, measures: bool) -> Settings:
    _refuse_misspelt()
    try:
        settings = Settings(data=data.resolve(), is_server=is_server, measures=measures)  # type: ignore[call-arg]
    except ValidationError as error:  # its own text quotes the values, which may be secret
        first = error.errors()[0]
        name, message = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
        raise (_unset(name) if first["type"] == "missing" else InputError(f"{name}: {message}")) from None
    if is_server and not settings.webhook_secret:
        raise _unset("PERFBOT_WEBHOOK_SECRET")
    if not (is_server and measures) and not settings.database_url:
        raise _unset("PERFBOT_DATABASE_URL")
    return settings


def _unset(name: str) -> InputError:
    return InputError(f"{name} is not set: set it to {_MEANINGS[name]}")


def _refuse_misspelt() -> None:
    valid = [name.upper() for name, field in Settings.model_fields.items() if str(field.alias).startswith("PERFBOT_")]
    for name in os.environ:
        if re.search(r"_(PORT|SERVICE_HOST)(_|$)", name):  # Kubernetes sets these for each of its services
            continue
        rest = name.upper().removeprefix("PERFBOT_")
        meant = get_close_matches(rest, valid, n=1, cutoff=0.7) if rest != name.upper() else []
        if meant and name != f"PERFBOT_{meant[0]}":
            raise InputError(f"{name} is not a setting; did you mean PERFBOT_{meant[0]}?")

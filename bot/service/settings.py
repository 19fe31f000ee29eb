"""The service's settings, from the environment."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import time
from difflib import get_close_matches
from ipaddress import IPv4Network
from pathlib import Path
from typing import TypeVar

from bot.core.errors import InputError

Value = TypeVar("Value")

_NAMES = (
    *("WEBHOOK_SECRET", "APP_ID", "PRIVATE_KEY_FILE", "REPOSITORIES", "TRUSTED", "DATABASE_URL", "NIGHTLY_AT"),
    *("WORKER_TIMEOUT", "TIME_LIMIT", "CACHE_GB", "SANDBOX_PATHS", "SANDBOX_ENV", "SANDBOX_NETWORKS"),
)


@dataclass(frozen=True)
class Settings:
    data: Path
    is_server: bool
    measures: bool
    secret: str = field(repr=False)
    app_id: str
    key_file: Path
    repositories: list[str]
    trusted: list[str]  # logins, in lower case
    database_url: str = field(repr=False)  # empty for SQLite
    api_url: str
    server_url: str
    nightly_at: time | None  # UTC
    worker_timeout: float  # seconds
    time_limit: float  # seconds, for one part of a run
    cache_bytes: int
    sandbox_paths: list[Path]
    sandbox_variables: list[str]
    sandbox_networks: list[IPv4Network]

    @property
    def sites(self) -> Path:
        return self.data / "sites"

    def listed(self, repository: str) -> str | None:
        """As the list spells it. GitHub ignores case."""
        return next((name for name in self.repositories if name.lower() == repository.lower()), None)


def read_settings(data: Path, *, is_server: bool, measures: bool) -> Settings:
    _refuse_misspelt()
    secret = ""
    if is_server:
        secret = _required("PERFBOT_WEBHOOK_SECRET", "the App's webhook secret; `openssl rand -hex 32` makes one")
    if not (is_server and measures):
        _required("PERFBOT_DATABASE_URL", "the PostgreSQL database that the server and its workers share")
    _required("PERFBOT_APP_ID", "the App ID on the App's settings page")
    _required("PERFBOT_REPOSITORIES", "the repositories to serve, as in acme/compiler,acme/runtime")
    server_url = _read("GITHUB_SERVER_URL", _web_address, "https://github.com")
    api_url = "https://api.github.com" if server_url == "https://github.com" else f"{server_url}/api/v3"
    return Settings(
        data=data.resolve(),
        is_server=is_server,
        measures=measures,
        secret=secret,
        app_id=_read("PERFBOT_APP_ID", _app_id, ""),
        key_file=Path(_required("PERFBOT_PRIVATE_KEY_FILE", "the .pem file from the App's settings page")).resolve(),
        repositories=list({name.lower(): name for name in _list("PERFBOT_REPOSITORIES", _repository)}.values()),
        trusted=_list("PERFBOT_TRUSTED", _login),
        database_url=_read("PERFBOT_DATABASE_URL", _postgres_url, ""),
        api_url=_read("GITHUB_API_URL", _web_address, api_url),
        server_url=server_url,
        nightly_at=_read("PERFBOT_NIGHTLY_AT", _time_of_day, "03:00"),
        worker_timeout=_read("PERFBOT_WORKER_TIMEOUT", _positive, "60"),
        time_limit=_read("PERFBOT_TIME_LIMIT", _positive, "14400"),
        cache_bytes=int(_read("PERFBOT_CACHE_GB", _positive, "50") * 2**30),
        sandbox_paths=_list("PERFBOT_SANDBOX_PATHS", _existing_path, separator=r"\s*,\s*|\s+(?=/)"),
        sandbox_variables=_list("PERFBOT_SANDBOX_ENV", _harmless_variable),
        sandbox_networks=_list("PERFBOT_SANDBOX_NETWORKS", IPv4Network),
    )


def _refuse_misspelt() -> None:
    for name in os.environ:
        if re.search(r"_(PORT|SERVICE_HOST)(_|$)", name):  # Kubernetes sets these for each of its services
            continue
        rest = name.upper().removeprefix("PERFBOT_")
        meant = get_close_matches(rest, _NAMES, n=1, cutoff=0.7) if rest != name.upper() else []
        if meant and name != f"PERFBOT_{meant[0]}":
            raise InputError(f"{name} is not a setting; did you mean PERFBOT_{meant[0]}?")


def _required(name: str, meaning: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise InputError(f"{name} is not set: set it to {meaning}")
    return value


def _read(name: str, parse: Callable[[str], Value], default: str) -> Value:
    try:
        return parse(os.environ.get(name, "").strip() or default)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from error


def _list(name: str, parse: Callable[[str], Value], separator: str = r"[,\s]") -> list[Value]:
    return _read(name, lambda text: [parse(word) for word in re.split(separator, text) if word], "")


def _app_id(text: str) -> str:
    if not re.fullmatch(r"[\w.]+", text, re.A):
        raise ValueError("it must be the App ID alone, such as 123456; a comment needs a line of its own")
    return text


def _login(text: str) -> str:
    # To systemd, a comment at the end of the line is a part of the value, and its words must not be trusted.
    if not re.fullmatch(r"@?[\w-]+(\[bot\])?", text, re.A):
        raise ValueError(f"{text!r} is not a login; a comment needs a line of its own")
    return text.removeprefix("@").lower()


def _repository(text: str) -> str:
    if not re.fullmatch(r"[\w-]+/(?!\.+$)[\w.-]+", text, re.A):
        raise ValueError(f"{text!r} is not of the form OWNER/NAME")
    return text


def _web_address(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s@]+", text):
        raise ValueError("it must be an http or https address, without a password")
    return text.rstrip("/")


def _postgres_url(text: str) -> str:
    scheme, _, rest = text.partition("://")
    if text and scheme not in ("postgres", "postgresql", "postgresql+psycopg"):
        raise ValueError("it must be of the form postgresql://USER:PASSWORD@HOST/DATABASE; leave it unset for SQLite")
    # Or a piece of the password would be taken for the host or the port, and an error would quote it.
    if not re.fullmatch(r"([^@]*@)?(\[[^@\]]*\]|[^@:/?]*)(:\d+)?([/?][^@]*)?", rest):
        raise ValueError("it must be of the form postgresql://USER:PASSWORD@HOST/DATABASE, with %40 for any other @")
    return text and f"postgresql+psycopg://{rest}"


def _time_of_day(text: str) -> time | None:
    if text.lower() == "off":
        return None
    if not (match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", text)):
        raise ValueError(f"{text!r} is neither a time in UTC, such as 03:00, nor off")
    return time(int(match[1]), int(match[2]))


def _positive(text: str) -> float:
    if not re.fullmatch(r"\d{1,9}(\.\d+)?", text) or not float(text):
        raise ValueError(f"{text!r} is not a number above zero")
    return float(text)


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

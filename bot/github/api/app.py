"""The bot as a GitHub App: its key, and the tokens that it gets with that."""

import threading
import time
from functools import cached_property

from github import Auth, GithubIntegration

from bot.github.api.app_client import AppClient
from bot.github.api.client import TIMEOUT
from bot.github.api.retries import retrying

_TOKEN_SECONDS = 600  # it lasts an hour, so one that is handed to git has 50 minutes left


class App:
    """Safe to share between threads. Tokens are kept in memory only."""

    def __init__(self, api_url: str, app_id: str, private_key: str) -> None:
        self._api_url, self._auth = api_url, Auth.AppAuth(app_id, private_key)
        self._auth.create_jwt()  # a key that can't sign is found now
        self._tokens: dict[tuple[str, bool], tuple[str, float]] = {}
        self._lock = threading.Lock()

    def client(self, repository: str) -> AppClient:
        return AppClient(self._api_url, repository, _InstallationAuth(self, repository), self._slug)

    def token(self, repository: str, *, read_only: bool = False) -> str:
        """One attempt: the caller retries."""
        with self._lock:
            token, expiry = self._tokens.get((repository, read_only), ("", 0.0))
            if expiry < time.time():
                with self._integration() as integration:
                    installation = integration.get_repo_installation(*repository.split("/"))
                    permissions = {"contents": "read"} if read_only else None
                    token = integration.get_access_token(installation.id, permissions).token
                self._tokens[repository, read_only] = token, time.time() + _TOKEN_SECONDS
            return token

    @cached_property
    def _slug(self) -> str:
        with self._integration() as integration:
            return retrying("describe the App", lambda: integration.get_app().slug)

    def _integration(self) -> GithubIntegration:
        return GithubIntegration(
            auth=self._auth,
            base_url=self._api_url,
            timeout=TIMEOUT,
            seconds_between_requests=None,
            seconds_between_writes=None,
        )


class _InstallationAuth(Auth.Auth):
    def __init__(self, app: App, repository: str) -> None:
        self._app, self._repository = app, repository

    @property
    def token_type(self) -> str:
        return "token"

    @property
    def token(self) -> str:
        return self._app.token(self._repository)

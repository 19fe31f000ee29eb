"""The fake GitHub as an App meets it: signed requests for tokens, check runs, and the lists that catching up reads."""

import secrets
from datetime import UTC, datetime

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.bot.github.fake_github import FakeGitHub, Refusal, installation_token, route

APP_ID, SLUG, INSTALLATION = "4242", "acme-perfbot", 7
PERMISSIONS = {"checks": "write", "pull-requests": "write", "issues": "write", "contents": "read"}  # as in the docs
_KEY = rsa.generate_private_key(65537, 2048)
PRIVATE_KEY = _KEY.private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
)


class FakeApp(FakeGitHub):
    def __init__(self, remote, environment):
        super().__init__(remote, environment)
        self.bot = f"{SLUG}[bot]"
        self.checks, self.check_writes = {}, []

    def now(self):
        return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def answer_app(self, path, authorization, body):
        try:
            jwt.decode(authorization.removeprefix("Bearer "), _KEY.public_key(), ["RS256"], issuer=APP_ID)
        except jwt.InvalidTokenError as error:
            raise Refusal(401, "A JSON web token could not be decoded") from error
        if path.endswith(f"/installations/{INSTALLATION}/access_tokens"):
            token = installation_token(secrets.token_hex(18))
            self.tokens[token] = body.get("permissions") or PERMISSIONS
            return {"token": token, "expires_at": "2099-01-01T00:00:00Z"}
        return {"id": INSTALLATION} if path.endswith("/installation") else {"id": int(APP_ID), "slug": SLUG}

    @route("GET", r"commits/([0-9a-f]{40})/check-runs", "checks: read")
    def list_checks(self, sha, query, **_):
        named = (check for check in self.checks.values() if check["name"] == query.get("check_name", "perfbot"))
        return "check_runs", [check for check in named if check["head_sha"] == sha]

    @route("POST", r"check-runs", "checks: write")
    def create_check(self, body, **_):
        self.sha(body["head_sha"], missing=(422, "No commit found for SHA"))
        number = next(self.ids)
        url, app = f"{self.api}/check-runs/{number}", {"slug": SLUG}
        self.checks[number] = {"id": number, "url": url, "app": app, "status": "queued", "conclusion": None}
        return self.edit_check(number, body)

    @route("PATCH", r"check-runs/(\d+)", "checks: write")
    def edit_check(self, number, body, **_):
        check, output = self.checks[int(number)], body["output"]
        limits = {"label": 20, "identifier": 20, "description": 40}
        if (
            not (output["title"] and 0 < len(output["summary"].encode()) <= 65_535)
            or any(len(action[key]) > limit for action in body.get("actions", []) for key, limit in limits.items())
            or ("conclusion" in body) != (body["status"] == "completed")
            or (check["status"] == "completed" and body["status"] != "completed")
        ):
            raise Refusal(422, "Validation Failed")
        check.update(body)
        self.check_writes.append(dict(check))
        return check

    @route("GET", r"issues/comments", "pull-requests: read")
    def list_all_comments(self, query, **_):
        return [self.comment_json(each) for each in self.comments.values() if each.updated >= query.get("since", "")]

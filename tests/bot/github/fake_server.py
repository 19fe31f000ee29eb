"""The fake GitHub on loopback: tokens, paging, git over HTTP, and faults."""

import base64
import json
import subprocess
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.bot.github.fake_github import NAME, REPOSITORY_ID, Comment, Refusal

CLIENT_TIMEOUT = 1
impatient = mock.patch("bot.github.api.client.TIMEOUT", CLIENT_TIMEOUT)  # for tests that inject time-outs
# "After" means that the request is carried out, and only the answer is lost. A late one lands during the next POST.
FAULTS = {"502": 4, "502 after": 4, "dropped after": 3, "late": 3, "403": 2, "429": 2, "hourly": 2, "time-out after": 1}
_PREFIXES = (f"/api/v3/repos/{NAME}/", f"/api/v3/repositories/{REPOSITORY_ID}/")


class FakeServer(ThreadingHTTPServer):
    def __init__(self, github):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.github = github
        github.url = f"http://127.0.0.1:{self.server_port}"
        self.choose_fault = lambda method, path: None
        self.faults, self.requests, self.violations = Counter(), [], []
        self.late, self.lock = [], threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def inject(self, random, rate):
        kinds, weights = zip(*FAULTS.items(), strict=True)
        self.choose_fault = lambda method, path: random.choices(kinds, weights)[0] if random.random() < rate else None

    def handle_error(self, request, client_address):
        """A client that has timed out is gone by the time that it is answered."""

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle_any(self):
        server, url = self.server, urlsplit(self.path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.route, self.query = unquote(url.path), dict(parse_qsl(url.query))
        with server.lock:
            server.requests.append((self.command, self.route))
            fault = server.choose_fault(self.command, self.route)
            server.faults.update([fault] if fault else [])
            while server.late and self.command == "POST" and not fault:
                server.late.pop()()
            answer = self.answer() if not fault or fault.endswith("after") else None
            if fault == "late" and self.command == "POST" and self.route.endswith("/comments"):
                server.late.append(self.answer)
        if fault == "time-out after":
            time.sleep(CLIENT_TIMEOUT + 0.2)
        elif fault != "dropped after":
            self.send(*(_fault_answer(fault) if fault else answer))

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = handle_any

    def send(self, status, headers, body):
        data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def answer(self):
        github = self.server.github
        try:
            if self.headers.get("X-GitHub-Api-Version") == "2022-11-28":
                self.violation(410, "this version of the API is being retired")
            if self.route.startswith("/blobs/"):
                if "Authorization" in self.headers:
                    self.violation(400, "a token was sent to the blob store")
                return 200, {}, github.artifacts[int(self.route.removeprefix("/blobs/"))][2]
            if self.route.startswith("/api/v3/app") or self.route.endswith("/installation"):
                return (
                    200,
                    {},
                    github.answer_app(self.route, self.headers["Authorization"], json.loads(self.body or "{}")),
                )
            if self.route.startswith("/lfs/"):
                return 200, {}, github.lfs[self.route.removeprefix("/lfs/")]
            if self.route == f"/{NAME}.git/info/lfs/objects/batch":
                return self.list_lfs()
            if self.route.startswith(f"/{NAME}/"):
                return self.serve_git()
            path = next((self.route.removeprefix(each) for each in _PREFIXES if self.route.startswith(each)), "")
            for method, pattern, permission, function in github.routes:
                if method == self.command and (match := pattern.fullmatch(path)):
                    self.require(permission)
                    result = function(github, *match.groups(), body=json.loads(self.body or "{}"), query=self.query)
                    if isinstance(result, list | tuple):
                        return self.page(path, result)
                    return {"POST": 201, "DELETE": 204}.get(method, 200), {}, result
            return self.violation(404, "unknown route")
        except Refusal as refusal:
            if refusal.status == 302:
                return 302, {"Location": refusal.message}, None
            return refusal.status, {}, {"message": refusal.message}

    def violation(self, status, message):
        self.server.violations.append(f"{self.command} {self.route}: {message}")
        raise Refusal(status, message)

    def require(self, permission):
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        granted = self.server.github.tokens.get(
            base64.b64decode(token).decode().partition(":")[2] if scheme == "Basic" else token
        )
        if granted is None:
            raise Refusal(401, "Bad credentials")
        scope, _, level = (permission or "").partition(": ")
        if permission and granted.get(scope) not in (level, "write"):
            self.violation(403, "Resource not accessible by integration")

    def page(self, path, result):
        key, items = result if isinstance(result, tuple) else (None, result)
        size, page = min(int(self.query.get("per_page", 30)), 100), int(self.query.get("page", 1))
        following = f"{self.server.github.url}{_PREFIXES[1]}{path}?{urlencode({'per_page': size, 'page': page + 1})}"
        headers = {"Link": f'<{following}>; rel="next"'} if page * size < len(items) else {}
        shown = items[(page - 1) * size : page * size]
        shown = [self.server.github.comment_json(each) if isinstance(each, Comment) else each for each in shown]
        return 200, headers, {"total_count": len(items), key: shown} if key else shown

    def list_lfs(self):
        self.require("contents: read")
        objects = [
            each
            | {"authenticated": True, "actions": {"download": {"href": f"{self.server.github.url}/lfs/{each['oid']}"}}}
            for each in json.loads(self.body)["objects"]
        ]
        return 200, {"Content-Type": "application/vnd.git-lfs+json"}, {"objects": objects}

    def serve_git(self):
        """The repository is private."""
        self.require("contents: write" if "git-receive-pack" in self.path else "contents: read")
        github = self.server.github
        request = {
            "GIT_PROJECT_ROOT": str(github.remote),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "token",
            "PATH_INFO": self.route.removeprefix(f"/{NAME}"),
            "QUERY_STRING": urlencode(self.query),
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        command = ["git", "-c", f"core.hooksPath={Path(__file__).with_name('hooks')}", "http-backend"]
        done = subprocess.run(command, input=self.body, env=github.environment | request, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, body


def _fault_answer(fault):
    if fault in ("403", "429"):
        return int(fault), {"Retry-After": 0}, {"message": "You have exceeded a secondary rate limit."}
    if fault == "suspended":
        return 403, {}, {"message": "This installation has been suspended"}
    if fault == "hourly":
        limit = {"X-RateLimit-Limit": 1000, "X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time())}
        return 403, limit, {"message": "API rate limit exceeded for installation."}
    return 502, {"Content-Type": "text/html"}, b"<html>Bad Gateway</html>"

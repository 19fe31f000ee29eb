"""Real `perfbot serve` processes beside the fake GitHub, all on loopback."""

import contextlib
import functools
import hmac
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import pytest
import requests
import sqlalchemy as sa

from tests.bot.github.fake_github import NAME
from tests.bot.github.project import BACKEND, Project
from tests.bot.service.fake_app import APP_ID, PRIVATE_KEY, FakeApp
from tests.conftest import QUICK_BUILD

PERFBOT = (Path(sys.executable).with_name("perfbot"),)
STAND_IN = (sys.executable, "-m", "tests.bot.service.stand_in")
SECRET = "It's a Secret to Everybody"


@functools.cache
def _sandbox_lack():
    if missing := [tool for tool in ("bwrap", "slirp4netns") if not shutil.which(tool)]:
        return f"{' and '.join(missing)} must be installed"
    if subprocess.run(["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"], capture_output=True).returncode:
        return "bwrap may not make namespaces here"
    return None if os.access("/dev/net/tun", os.W_OK) else "/dev/net/tun must be writable"


def _need(lack):
    if lack:
        (pytest.fail if os.environ.get("SKIP_NO_SERVICE_TEST") else pytest.skip)(f"{lack}; .ci/run sets it up")


def need_sandbox():
    _need(_sandbox_lack())


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def signed(event, body):
    signature = hmac.new(SECRET.encode(), body, "sha256").hexdigest()
    return {
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": str(uuid.uuid4()),
        "X-Hub-Signature-256": f"sha256={signature}",
    }


@contextlib.contextmanager
def postgres():
    """The URL of a server of its own, which nothing else uses."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    _need(None if found[0] else "PostgreSQL must be installed")
    programs, port = Path(found[0]).resolve().parent, free_port()
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # it refuses to run as root
            options["user"] = "nobody"
            shutil.chown(folder, "nobody")
        subprocess.run(
            [programs / "initdb", "--no-sync", "--auth=trust", "-U", "perfbot", "data"], check=True, **options
        )
        listening = ["-h", "127.0.0.1", "-p", str(port)]
        with subprocess.Popen([programs / "postgres", "-D", "data", "-k", folder, *listening], **options) as server:
            try:
                wait_for(lambda: subprocess.run([programs / "pg_isready", *listening], **options).returncode == 0)
                yield f"postgresql://perfbot:unguessable-password@127.0.0.1:{port}/postgres"
            finally:
                server.send_signal(3)  # an immediate shutdown


class Process:
    """One `perfbot serve`, which can be killed and started again."""

    def __init__(self, folder, arguments, environment, program=PERFBOT):
        self.data, self._log = folder, folder.with_suffix(".log")
        self.command = [*program, "serve", "--data-dir", folder, *map(str, arguments)]
        self.environment, self.popen = environment, None

    @property
    def log(self):
        return self._log.read_text()

    @property
    def name(self):
        return f"{socket.gethostname()}-{(self.data / 'machine-name').read_text()}"

    def start(self):
        with self._log.open("a") as log:
            self._starts = self.log.count(" is ready")
            self.popen = subprocess.Popen(self.command, env=self.environment, stderr=log, stdin=subprocess.DEVNULL)
        return self

    def ready(self):
        wait_for(lambda: self.log.count(" is ready") > self._starts or self.popen.poll() is not None)
        assert self.popen.poll() is None, self.log
        return self

    def kill(self):
        self.popen.kill()
        self.popen.wait()


class Installation(Project):
    """A repository whose events go to the service. Its `actions` are webhooks."""

    def __init__(self, repository, **settings):
        super().__init__(repository, {}, FakeApp)
        self.actions, self.folder, self.processes = self, repository.root.parent, []
        self.port, self.pages_port, self._is_delivering = free_port(), free_port(), True
        (self.folder / "key.pem").write_bytes(PRIVATE_KEY)
        self.environment = repository.environment | {
            "PERFBOT_WEBHOOK_SECRET": SECRET,
            "PERFBOT_APP_ID": APP_ID,
            "PERFBOT_PRIVATE_KEY_FILE": str(self.folder / "key.pem"),
            "PERFBOT_REPOSITORIES": NAME,
            "PERFBOT_NIGHTLY_AT": "off",
            "PERFBOT_DATABASE_URL": "",
            "GITHUB_API_URL": f"{self.github.url}/api/v3",
            "GITHUB_SERVER_URL": self.github.url,
            **settings,
        }

    def serve(self, *arguments, program=PERFBOT):
        ports = "--port", self.port, "--dashboard-port", self.pages_port
        self.processes.append(Process(self.folder / "server", [*ports, *arguments], self.environment, program))
        return self.processes[-1].start()

    def add_worker(self):
        environment = self.environment | {"PERFBOT_WEBHOOK_SECRET": ""}
        self.processes.append(Process(self.folder / f"worker-{len(self.processes)}", ["--worker"], environment))
        return self.processes[-1].start()

    def post(self, body, headers):
        return requests.post(f"http://127.0.0.1:{self.port}/webhook", data=body, headers=headers, timeout=30)

    def page(self, path="", **options):
        return requests.get(f"http://127.0.0.1:{self.pages_port}/{path}", timeout=30, **options)

    def trigger(self, event, payload, **_):
        """Gives the body."""
        body = json.dumps({"repository": {"full_name": NAME}, **payload}).encode()
        if self._is_delivering:
            self.post(body, signed(event, body)).raise_for_status()
        return body

    @contextlib.contextmanager
    def losing_deliveries(self):
        self._is_delivering = False
        yield
        self._is_delivering = True

    @contextlib.contextmanager
    def holding(self):
        """Meanwhile, the stand-in ends no run."""
        (hold := self.folder / "hold").touch()
        yield
        hold.unlink()

    @contextlib.contextmanager
    def outage(self):
        """Of the API and of git. Half of the requests are carried out, and only their answers are lost."""
        self.server.choose_fault = lambda *_: ("502", "502 after")[len(self.server.requests) % 2]
        yield
        self.server.choose_fault = lambda *_: None

    def press_rerun(self, check, sender="maintainer"):
        action = {"action": "requested_action", "requested_action": {"identifier": check["actions"][0]["identifier"]}}
        self.trigger("check_run", action | {"check_run": check, "sender": {"login": sender}})

    def checks(self, sha):
        return [check for check in list(self.github.checks.values()) if check["head_sha"] == sha]

    def ended(self, sha, count=1, seconds=120):
        """The check run, once that many have ended."""
        wait_for(lambda: sum(check["status"] == "completed" for check in self.checks(sha)) >= count, seconds)
        return self.checks(sha)[-1]

    def comments(self, pull, key=""):
        with self.server.lock:
            return super().comments(pull, key)

    def reply(self, pull, body, seconds=120):
        self.say(pull, body)
        return wait_for(lambda: self.comments(pull, f"reply-{self.said.id} "), seconds)[0].body

    @functools.cached_property
    def _database(self):
        url = self.environment["PERFBOT_DATABASE_URL"].replace("postgresql:", "postgresql+psycopg:")
        return sa.create_engine(url or f"sqlite:///{self.folder}/server/queue.sqlite", poolclass=sa.NullPool)

    def query(self, statement):
        with self._database.begin() as connection:
            result = connection.execute(sa.text(statement))
            return result.all() if result.returns_rows else None

    def settle(self, seconds=120):
        """Waits until the queue is empty and every run has ended."""
        table = "dbos.workflow_status" if self.environment["PERFBOT_DATABASE_URL"] else "workflow_status"
        busy = f"select 1 from {table} where status in ('ENQUEUED', 'PENDING')"
        wait_for(lambda: not self.query(f"{busy} union select 1 from perfbot_runs where state != 'done'"), seconds)

    def leftovers(self):
        unfinished = [check for check in self.github.checks.values() if check["status"] != "completed"]
        logs = "".join(process.log for process in self.processes)
        leaked = [secret for secret in (SECRET, "unguessable", *self.github.tokens) if secret in logs]
        return [*super().leftovers(), *unfinished, *leaked, *(["a traceback"] if "Traceback" in logs else [])]

    def close(self):
        for process in self.processes:
            process.kill()
            print(process.log)
        self.server.close()
        for process in self.processes:
            shutil.rmtree(process.data / "caches", ignore_errors=True)


def toy_installation(repository, model, rows=None, **settings):
    """`rows` maps a name to its further keys."""
    repository.configure(
        backend="backend", build=f"{QUICK_BUILD} && sh build.sh", resolution="40%", nightly_suite="suite.toml"
    )
    repository.write_suite({name: {"source": model, **keys} for name, keys in (rows or {"toy": {}}).items()})
    repository.commit({"backend.py": BACKEND, "build.sh": "true\n"})
    return contextlib.closing(Installation(repository, **settings))

"""Trials that the tests run small, and tests/acceptance/github/service_trials.py runs large."""

import contextlib
import json
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import requests

from tests.bot.github.fake_github import NAME
from tests.bot.service.harness import signed


def flood(app, pull, count, clients=4):
    """Deliveries of which a fifth are repeats. Gives the seconds that each took, and how many were distinct."""
    padding = {f"field{index}": "x" * 100 for index in range(250)}  # GitHub's own are about this large
    payload = {"action": "synchronize", "repository": {"full_name": NAME}, "pull_request": app.github.pull_json(pull)}
    bodies = [json.dumps(payload | padding | {"after": index}).encode() for index in range(count * 4 // 5)]
    sent = bodies + random.Random(0).choices(bodies, k=count - len(bodies))
    random.Random(1).shuffle(sent)

    def deliver(body):
        # Not `requests`, which takes more CPU than the service does, so that the senders would wait for each other.
        headers, start = signed("pull_request", body), time.perf_counter()
        with contextlib.closing(HTTPConnection("127.0.0.1", app.port, timeout=30)) as connection:
            connection.request("POST", "/webhook", body, headers)
            assert connection.getresponse().status == 202
        return time.perf_counter() - start

    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(deliver, sent)), len(bodies)


def stored_deliveries(app, pull):
    """Those that came as webhooks, and not by catching up."""
    keys = app.query("select workflow_uuid from workflow_status")
    return sum(bool(re.fullmatch(f"{NAME}#{pull.number}:[0-9a-f]+", key)) for (key,) in keys)


def bad_requests(app):
    """For each kind, the status and the seconds that it took."""
    good = json.dumps({"repository": {"full_name": NAME}}).encode()
    bodies = {
        "broken JSON": b'{"action": ',
        "JSON that is no object": b"[]",
        "JSON nested too deeply": b'{"a":' * 100_000,
        "a payload without its pull request": good,
        "an oversized body": b" " * (26 * 2**20),
    }
    asked = {kind: (body, signed("pull_request", body)) for kind, body in bodies.items()}
    asked["no signature"] = good, {}
    asked["a wrong signature"] = good, signed("pull_request", b"{}")
    asked["a signature that is not ASCII"] = good, {"X-Hub-Signature-256": "sha256=é"}
    asked["an oversized body of no stated length"] = (b" " * 2**20 for _ in range(26)), signed("ping", b"")
    answers = {}
    for kind, (body, headers) in asked.items():
        start = time.perf_counter()
        answers[kind] = app.post(body, headers).status_code, time.perf_counter() - start
    return answers


def is_healthy(app):
    return requests.get(f"http://127.0.0.1:{app.port}/healthz", timeout=30).status_code == 200


class RowWatch:
    """Notes each row's raw times when they are first stored. A row that is measured again can't have the same."""

    def __init__(self, app):
        self._app, self._ended = app, threading.Event()
        self.first, self.machines, self.changed = {}, {}, set()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._thread.join()
        self._look()

    def _watch(self):
        while not self._ended.wait(0.2):
            self._look()

    def _look(self):
        for run, machine, result in self._app.query("select run, machine, result from perfbot_parts where size > 0"):
            for row in json.loads(result)["rows"]:
                key = run, row["name"]
                self.machines.setdefault(key, machine)
                if self.first.setdefault(key, row["launches"]) != row["launches"]:
                    self.changed.add(key)

"""Commands as people type them, and events as GitHub sends them."""

import contextlib
import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.actions.runner import read_workflow_run
from bot.core.errors import InputError
from bot.github.api.events import Changed, Commented, Queued, read_event
from bot.github.command_parser import Accept, Benchmark, Cancel, Help, find_commands, parse_command

quick = settings(max_examples=100, derandomize=True, deadline=None)


def command(body):
    lines = find_commands(body)
    return parse_command(lines) if lines else None


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("/benchmark", Benchmark()),
        ("\ufeff/BENCHMARK\u00a0Help", Help()),
        ("Enough.\r\n/benchmark\tcancel\r\n--\r\nSent from my phone", Cancel()),
        ("> quoted\n\n```\ncode\n```\n/benchmark", Benchmark()),
        ("/benchmark Accept:  it's *worth* `it`, @a <b>", Accept("it's *worth* `it`, @a <b>")),
        ("/benchmark *net*, `bert`  res[0-9]*", Benchmark(models=("*net*", "bert", "res[0-9]*"))),
        (
            "/benchmark Suite = a/B.toml BASE=Old resolution=1 %",
            Benchmark(suite="a/B.toml", base="Old", resolution=0.01),
        ),
        (f"/benchmark head={'A' * 40}", Benchmark(sha="a" * 40)),
        (
            '/benchmark HEAD.disable=[a, b] base.target=avx2 head.note="x y"',
            Benchmark(base_options={"target": "avx2"}, head_options={"disable": ["a", "b"], "note": "x y"}),
        ),
        ("/benchmark: \u2014help", Help()),
        ("/benchmark Cancel!", Cancel()),
        ("/benchmark\u200b gpt\u20132\u200e, 'bert'", Benchmark(models=("gpt-2", "bert"))),
        (
            "/benchmark head.note=\u201cx = 1, y\u201d base.target=\u2018avx2\u2019 head.tiles=[[1,2], [3,4]]",
            Benchmark(base_options={"target": "avx2"}, head_options={"note": "x = 1, y", "tiles": [[1, 2], [3, 4]]}),
        ),
        ("/benchmark head.disable=['a', 'b']", Benchmark(head_options={"disable": ["a", "b"]})),
    ],
)
def test_commands(body, expected):
    assert command(body) == expected


@pytest.mark.parametrize(
    "body",
    [
        "Try /benchmark",
        "/benchmarks",
        "/benchmark/run.py is slow",
        "> /benchmark",
        "> > They said\r\n/benchmark",
        "```\n/benchmark\n```",
        "````md\n```\n/benchmark\n```\n````",
        "~~~\n/benchmark",
        "- item\n  ```\n  /benchmark\n  ```",
        "    /benchmark",
        "`/benchmark`",
        "a `span\n/benchmark\nof code`",
        "<!--\n/benchmark\n-->",
        "<pre>\n/benchmark\n</pre>",
    ],
)
def test_what_is_no_command(body):
    assert command(body) is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("accept", "needs a reason"),
        ("cancel resnet50", "takes nothing"),
        ("suite=", "exactly one value"),
        ("suite=a suite=b", "exactly one value"),
        ("target=avx2", "valid: suite, base, resolution, head, base.OPTION, head.OPTION"),
        ("haed.target=avx2", "did you mean 'head.target'"),
        ("head.target=a head.target=b", "exactly one value"),
        ("--suite quick", "as in: resnet50 suite=quick"),
        ("head.disable=[a,b", "a ] is missing"),
        ('head.note="a b', "nothing to match"),
        ("head.a=" + "[" * 400 + "]" * 400, "at most 8 deep"),
        ("head.threads=2", "set by each row"),
        ("a\n/benchmark b", "only one command"),
        ("x" * 1001, "at most 1000"),
    ],
)
def test_mistakes(words, message):
    with pytest.raises(InputError, match=message):
        command(f"/benchmark {words}")


@quick
@given(st.lists(st.sampled_from([*'=,.[]{}"` %\n', "head", "base", "suite", "resolution", "3", "é", "accept"])))
def test_anything_is_a_command_or_a_clear_mistake(parts):
    with contextlib.suppress(InputError):
        assert isinstance(command("/benchmark " + "".join(parts)), Benchmark | Accept | None)


@quick
@given(st.text("ab =,\t", max_size=30), st.sampled_from(["\n", "\r\n"]), st.sampled_from([str.upper, str.title]))
def test_prose_line_ends_and_case_change_nothing(prose, end, case):
    body = f"x{prose}{end}{case('/benchmark resolution=2%')}{end}x{prose}"

    assert command(body) == Benchmark(resolution=0.02)


def test_a_payload_of_another_shape_is_refused():
    with pytest.raises(InputError, match="not a pull_request payload: pull_request"):
        read_event("pull_request", b'{"action": "opened"}')


@pytest.mark.skipif("WEBHOOK_SAMPLES" not in os.environ, reason="needs @octokit/webhooks-examples: see .ci/run")
def test_the_payloads_that_github_publishes():
    samples = {kind["name"]: kind["examples"] for kind in json.loads(Path(os.environ["WEBHOOK_SAMPLES"]).read_bytes())}

    def acted_on(name, payloads):
        events = ((payload.get("action"), read_event(name, json.dumps(payload).encode())) for payload in payloads)
        return {(name, action, type(event)) for action, event in events if event}

    assert set().union(*(acted_on(name, payloads) for name, payloads in samples.items())) == {
        *(("pull_request", action, Changed) for action in ("opened", "synchronize", "reopened", "ready_for_review")),
        ("merge_group", "checks_requested", Queued),
    }
    assert read_event("merge_group", json.dumps(samples["merge_group"][-1]).encode()).pull == 104
    on_pulls = [payload | {"issue": payload["issue"] | {"pull_request": {}}} for payload in samples["issue_comment"]]
    assert acted_on("issue_comment", on_pulls) == {("issue_comment", "created", Commented)}
    current = [payload for payload in samples["workflow_run"] if "path" in payload["workflow_run"]]
    assert "success" in {read_workflow_run(json.dumps(payload).encode()).conclusion for payload in current}

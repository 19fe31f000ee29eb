import io
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from bot.core.plan import Side
from bot.core.samples import UNCOMPARABLE, BuildRecord, Failure, Kernel, OutputCheck, Profile, Trial, WrongNode
from bot.core.values import format_option, parse_options, parse_resolution, parse_shard
from bot.judge.peers import judge_peers
from bot.judge.verdicts import judge
from bot.report.comparison import comparison_page
from bot.report.markdown import render_markdown
from bot.report.notes import reproduce_command
from bot.report.peers import peers_page
from bot.report.terminal import print_page
from tests.bot.made_samples import CRASH, inquiry, plan, profile, row, samples

NO_BUILD = Failure(stage="build", message="the build command exited with status 1", log="error: expected ';'")
LOST_FUSION = inquiry(
    profile(("conv", "a b c", 8), ("conv", "d", 32), pass_counts={"combine_parallel_conv": 10, "fold": 3}),
    profile(*(("conv", node, 3.6) for node in "abc"), ("conv", "d", 32), pass_counts={"fold": 3}),
)
BAD_PASS = inquiry(
    Profile(),
    Profile(passes=["fuse_attention"]),
    trials=[Trial(disabled=["fuse_attention"], check=OutputCheck(error=5e-7, output="logits"))],
)
BAD_KERNEL = inquiry(
    Profile(),
    profile(("copy", "h/3/softmax", 0.1), ("pointwise", "h/3/softmax", 1)),
    traced=True,
    wrong_node=WrongNode(name="h/3/softmax", op="Softmax", error=0.02, inputs_are_right=True),
)
OUTCOMES = {
    "ok": samples(row("resnet50", 0.001), row("bert", -0.004)),
    "improvement": samples(row("resnet50", 0.049), row("bert"), row("lstm (PR)", launches=1, failures={"base": CRASH})),
    "inconclusive": samples(row("resnet50", -0.01, noise=0.05), row("bert", head={"error": 5e-5})),
    "regression": samples(
        row("resnet50"),
        row("densenet121", 0.049),
        row("inceptionv3", -0.07, head={"kernels": 109, "compile_seconds": 9}, recompiled=True, inquiry=LOST_FUSION),
        row("mobilenet", head={"stall": 0.1}),
        row("bert", 0.003, head={"error": 6e-2}, inquiry=BAD_PASS),
        row("gpt2", head={"error": UNCOMPARABLE}, inquiry=BAD_KERNEL),
        row("lstm", launches=1, failures={"head": CRASH}),
        builds={
            "base": BuildRecord(dependencies={"llvmlite": "0.49.0", "numpy": "2.4.6"}),
            "head": BuildRecord(dependencies={"llvmlite": "0.50.0", "numpy": "2.4.6", "xxhash": "3.6.0"}),
        },
    ),
    "error": samples(*(row(name, launches=1, failures={"base": NO_BUILD}) for name in ("resnet50", "bert"))),
}


class MarkdownFile(SingleFileSnapshotExtension):
    file_extension = "md"
    _write_mode = WriteMode.TEXT


def in_terminal(page):
    output = io.StringIO()
    print_page(page, Console(file=output, width=60))
    return output.getvalue()


@pytest.mark.parametrize("verdict", OUTCOMES)
def test_markdown(verdict, snapshot):
    report = judge([OUTCOMES[verdict]])
    assert report.verdict == verdict
    assert render_markdown(comparison_page(report)) == snapshot(extension_class=MarkdownFile)


def test_a_narrow_terminal_loses_no_figure(snapshot):
    assert in_terminal(comparison_page(judge([OUTCOMES["regression"]]))) == snapshot


def test_peers(snapshot):
    races = [
        samples(
            row("resnet50", resnet),
            row("bert", bert),
            plan=plan(["resnet50", "bert"], base=Side(backend=peer), goal="ratio"),
            builds={"base": BuildRecord(dependencies={peer: "1.0"})},
        )
        for peer, resnet, bert in (("onnxruntime", 0.4, -0.05), ("openvino", 0.1, 0.2))
    ]
    assert render_markdown(peers_page(judge_peers(races))) == snapshot(extension_class=MarkdownFile)


MARKUP = [
    "|",
    "`",
    "```",
    "<b>",
    "</details>",
    "@octocat",
    "#1",
    "[a](b)",
    "*",
    "_",
    "\n",
    "\r",
    "\\",
    "www.a.b",
    "\x1b[2J",
    "1. ",
    "a",
]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.sampled_from(MARKUP), min_size=1, max_size=6).map("".join))
def test_untrusted_text_stays_text(text):
    def page(text):
        failure = Failure(stage="run", message=text, log=text)
        base, head = (
            Profile(
                kernels=[Kernel(name=text, kind=text, nodes=[text], seconds=[seconds] * 4)],
                pass_counts={text: seconds},
                passes=[text],
                failure=failure,
            )
            for seconds in (1, 2)
        )
        node = WrongNode(name=text, op=text, error=1, inputs_are_right=True)
        trial = Trial(disabled=[text], check=OutputCheck(error=0, output=text))
        found = inquiry(base, head, trials=[trial], wrong_node=node)
        explained = row("explained", -0.5, head={"error": 1}, inquiry=found)
        return comparison_page(judge([samples(row(text, launches=1, failures={"head": failure}), explained)]))

    def structure(text):
        blocks = MarkdownIt().enable("table").parse(render_markdown(page(text)))
        spans = [span for block in blocks for span in block.children or []]
        assert not any(word in span.content for span in spans if span.type == "text" for word in ("@", "#", "www."))
        return [token.type for token in (*blocks, *spans) if token.type not in ("text", "code_inline")]

    assert structure(text) == structure("plain")
    assert "\x1b" not in in_terminal(page(text))


TYPED = st.text(st.characters(codec="utf-8", exclude_characters="\0"))


@settings(derandomize=True)
@given(st.one_of(TYPED, st.booleans(), st.integers(), st.lists(TYPED), st.sampled_from(["true", "1", "[a]"])))
def test_the_reproduce_command_gives_the_same_options(value):
    head = Side(backend="b", commit="1" * 40, edited=True, overrides={"key": value})
    words = shlex.split(reproduce_command(plan("a", head=head), ["a"]))
    assert words[:4] == ["perfbot", "compare", "098fc8200000", "--suite"]
    assert words[-2:] == ["--head-option", format_option("key", value)]
    assert parse_options(words[-1:]) == {"key": value}


def test_values_as_people_type_them():
    typed = ["a=False", "b = avx2", "c=[fuse, fold]", "d=2", "e=NaN"]
    assert parse_options(typed) == {"a": False, "b": "avx2", "c": ["fuse", "fold"], "d": 2, "e": "NaN"}
    assert (parse_resolution(" .5 %"), parse_shard("2 / 4")) == (0.005, (2, 4))
    for parse, text in ((parse_resolution, "0%"), (parse_shard, "0/4"), (parse_shard, "5/4"), (parse_options, ["a"])):
        with pytest.raises(ValueError, match="not '"):
            parse(text)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (["a=" + "[" * 300 + "]" * 300], "nested more than 32 deep"),
        (["a=\udcff"], "not UTF-8"),
        (["a" * 201 + "=1"], "names up to 200"),
        ([f"a{index}=1" for index in range(101)], "up to 100 options"),
    ],
)
def test_an_option_that_could_not_be_stored_is_refused(pairs, message):
    with pytest.raises(ValueError, match=message):
        parse_options(pairs)

"""`perfbot compare`, `report` and `peers`, with real repositories, builds and workers."""

import json
import os

import onnx
import pytest

from bot.core.samples import Launch, RowSamples
from tests.bot.made_samples import row, samples, side_run


def faulty_rows(model, *faults):
    return {fault: {"source": model, "options": {"fault": fault}} for fault in faults}


def test_a_comment_is_unchanged_and_the_repository_is_left_alone(toy_repository):
    toy_repository.replace("backend.py", "SCALE = 1", "SCALE = 1  # a comment")
    before = {path: path.read_bytes() for path in toy_repository.root.rglob("*") if path.is_file()}

    run = toy_repository.perfbot("compare", "--format", "json", cwd=toy_repository.root)  # in a process of its own

    assert (run.returncode, run.report["verdict"]) == (0, "ok")
    toy = run.rows["toy"]
    assert (toy["speed"], toy["accuracy"]) == ("unchanged", "pass")
    assert toy["head"]["costs"]["kernels"] == 1
    assert toy["head"]["costs"]["peak_bytes"] > 10e6
    assert run.report["plan"]["head"]["edited"]
    assert "toy, launch 2" in run.stderr
    assert {path: path.read_bytes() for path in toy_repository.root.rglob("*") if path.is_file()} == before


def test_a_slower_commit_is_flagged_and_cannot_change_the_config_that_judges_it(toy_repository, tmp_path):
    toy_repository.replace("backend.py", "CALL_SECONDS = 0.00005", "CALL_SECONDS = 0.0002")
    toy_repository.replace("backend.py", "SCALE = 1", "SCALE = 1.01")
    toy_repository.write_suite({"toy": {"source": "toy.onnx", "tolerance": 0.5}})
    toy_repository.commit()

    run = toy_repository.compare("--save", tmp_path / "samples.json")

    assert (run.returncode, run.report["verdict"]) == (1, "regression")
    assert (run.rows["toy"]["speed"], run.rows["toy"]["accuracy"]) == ("slower", "broken")
    assert run.rows["toy"]["change"] < -0.5
    again = toy_repository.perfbot("report", tmp_path / "samples.json", "--format", "json")
    assert (again.returncode, again.report) == (1, run.report)


def test_stalls_and_wrong_outputs_are_caught(toy_repository, matmul_model):
    toy_repository.write_suite(faulty_rows(matmul_model, "stall", "stale", "glitch", "shape"))
    toy_repository.commit()

    rows = toy_repository.compare("HEAD", "HEAD", "--head-option", "armed=true").rows

    assert (rows["stall"]["speed"], rows["stall"]["metric"], rows["stall"]["accuracy"]) == ("slower", "total", "pass")
    assert [rows[name]["accuracy"] for name in ("stale", "glitch", "shape")] == ["broken"] * 3
    assert rows["stale"]["head"]["check"]["stale"]
    assert rows["glitch"]["head"]["check"]["variation"] > 0.01
    assert rows["glitch"]["head"]["costs"]["kernels"] is None  # its profile hook raises


def test_memory_that_rises_in_a_child_process_is_a_regression(toy_repository):
    run = toy_repository.compare("--head-option", "armed=true", "--head-option", "fault=fat-child")

    assert (run.returncode, run.rows["toy"]["speed"], run.rows["toy"]["risen_costs"]) == (
        1,
        "unchanged",
        ["peak_bytes"],
    )


def test_a_failing_head_fails_its_row_and_the_others_still_run(toy_repository, matmul_model):
    unsupported = onnx.ModelProto.FromString(matmul_model.SerializeToString())
    unsupported.graph.node[0].op_type = "Gemm"
    others = {"gemm": {"source": unsupported}, "wide": {"source": matmul_model, "threads": 4096}}
    toy_repository.write_suite(
        faulty_rows(matmul_model, "crash", "hang", "memory", "exit", "tell", "disk", "none") | others
    )
    toy_repository.configure(run_timeout=2, memory_limit_gb=0.3)
    toy_repository.commit()

    run = toy_repository.compare("HEAD", "HEAD", "--head-option", "armed=true")

    assert (run.returncode, run.report["verdict"]) == (1, "regression")
    failures = {name: row["head"]["failure"] for name, row in run.rows.items() if row["speed"] == "failed"}
    assert {name: failure["message"] for name, failure in failures.items()} == {
        "crash": "crashed: Segmentation fault",
        "hang": "hung: no answer in 2 s",
        "memory": "out of memory: over the limit of 0.3 GB",
        "exit": "exited with status 7",
        "disk": "OSError: [Errno 28] No space left on device",
        "tell": "RuntimeError: cores=1 compiler=None",
    }
    assert "about to crash" in failures["crash"]["log"]
    assert failures["exit"]["log"].endswith("last words")
    assert run.rows["none"]["speed"] == "unchanged"
    assert run.rows["gemm"]["speed"] == "unavailable"
    assert "no kernel for Gemm" in run.rows["gemm"]["head"]["failure"]["message"]
    assert (run.rows["wide"]["speed"], run.rows["wide"]["skipped"]) == ("unavailable", True)


def test_both_sides_run_on_the_same_core(toy_repository):
    options = [f"--{role}-option={option}" for role in ("base", "head") for option in ("armed=true", "fault=cores")]

    run = toy_repository.compare(*options)

    assert (run.returncode, run.rows["toy"]["speed"]) == (3, "unavailable")
    [core] = {run.rows["toy"][role]["failure"]["log"] for role in ("base", "head")}
    assert int(core) in os.sched_getaffinity(0)


def test_a_failed_build_shows_its_log_without_secrets(toy_repository):
    toy_repository.environment |= {"GITHUB_TOKEN": "not-for-builds", "UV_INDEX_OURS_PASSWORD": "for-builds-only"}
    toy_repository.configure(build="echo [$GITHUB_TOKEN] $UV_INDEX_OURS_PASSWORD https://me:pw@host.invalid; exit 4")

    run = toy_repository.compare()

    assert (run.returncode, run.rows["toy"]["speed"], run.rows["toy"]["accuracy"]) == (1, "failed", "unchecked")
    assert run.rows["toy"]["head"]["failure"] == {
        "stage": "build",
        "message": "the build command exited with status 4",
        "log": "[] *** https://***@host.invalid",
    }


def test_a_broken_base_is_an_error(toy_repository):
    toy_repository.configure(build="false")
    toy_repository.commit()

    run = toy_repository.compare("HEAD", "HEAD~1")

    assert (run.returncode, run.report["verdict"]) == (3, "error")
    assert (run.rows["toy"]["speed"], run.rows["toy"]["accuracy"]) == ("new", "pass")


def test_a_build_that_says_the_disk_is_full_is_not_believed(toy_repository):
    toy_repository.configure(build="cat backend.py > /dev/full")

    run = toy_repository.compare()

    assert (run.returncode, run.report["verdict"]) == (1, "regression")
    assert "No space left on device" in run.rows["toy"]["head"]["failure"]["log"]


def test_shards_saved_in_the_repository_join_up(toy_repository, matmul_model):
    toy_repository.write_suite({"toy": {"source": matmul_model}, "wide": {"source": "toy.onnx", "threads": 4096}})
    for shard in (1, 2):
        run = toy_repository.compare("--suite", "suite.toml", "--shard", f"{shard}/2", "--save", f"{shard}.json")
        assert len(run.rows) == 1

    joined = toy_repository.perfbot("report", "2.json", "1.json", "--format", "markdown")
    alone = toy_repository.perfbot("report", "1.json")

    assert joined.returncode == 3
    assert joined.stdout.startswith("## 🟡 Check before merging: 1 not compared")
    assert "wide was skipped: it needs 4096 cores" in joined.stdout
    assert alone.returncode == 3
    assert "Rows are missing from the samples: wide" in alone.stdout


def test_the_config_that_is_being_added_serves_both_sides(toy_repository):
    toy_repository.git("rm", "--cached", "-r", ".github", "suite.toml", "toy.onnx")
    toy_repository.git("commit", "--amend", "--no-edit")

    assert toy_repository.compare().rows["toy"]["speed"] == "unchanged"


def test_calibrate(toy_repository):
    run = toy_repository.perfbot("calibrate", "--seconds", "0", "--resolution", "50%", "--format", "json")

    counts = [run.report[key] for key in ("unchanged_rows", "unchanged_flagged", "planted_rows", "planted_caught")]
    assert counts == [1, 0, 1, 1]
    assert (run.returncode, run.report["false_alarm_rate"] <= 0.01) == (0, True)
    assert run.report["smallest_change"] <= 0.5


def test_peers(toy_repository, tmp_path):
    # The backend logs each time that it finds its cache empty.
    log = f"open({str(tmp_path / 'log')!r}, 'a').write('x')"
    compiling = f"if not (mark := Path.home() / 'compiled').exists(): mark.touch(); {log}"
    toy_repository.replace("backend.py", "    fault = fault if armed", f"    {compiling}\n    fault = fault if armed")
    threads = min(2, len(os.sched_getaffinity(0)))

    run = toy_repository.perfbot("peers", "--threads", threads, "--resolution", "50%", "--format", "json")

    toy = run.rows["toy"]
    assert (run.returncode, toy["threads"], toy["accuracy"]) == (0, threads, "pass")
    assert {name: peer["accuracy"] for name, peer in toy["peers"].items()} == {
        "onnxruntime": "pass",
        "openvino": "pass",
    }
    assert toy["ratio"] == min(peer["ratio"] for peer in toy["peers"].values())
    assert (tmp_path / "log").read_text() == "x"


ROW = '[[model]]\nname = "toy"\nsource = "toy.onnx"\n'


def test_a_misplaced_key_can_be_mended_and_an_option_can_share_a_name(toy_repository):
    toy_repository.commit({"suite.toml": ROW + "options = {threads = 4}"})
    toy_repository.write({"suite.toml": ROW + 'batch = 1\noptions = {precision = "bf16", batch = 4}'})
    assert toy_repository.compare().report["verdict"] == "ok"


def test_a_head_may_not_break_the_nightly_suite(toy_repository):
    toy_repository.configure(nightly_suite="night.toml")
    toy_repository.commit({"night.toml": ROW})
    toy_repository.write({"night.toml": ROW + "batch ="})

    run = toy_repository.compare()

    assert run.returncode == 2
    assert "the head breaks the suite: night.toml: not valid TOML" in run.stderr


def test_stalls_are_blamed_only_if_the_typical_call_has_not_slowed_as_much(toy_repository):
    # The fastest calls vary too much to settle anything, so the total shows the change first.
    heads = [
        side_run(0.08).model_copy(update={"turns": [[n, 160_000_000 - n]] * 10}) for n in (8 * 10**7, 6 * 10**7) * 2
    ]
    base = side_run(0.04).model_copy(update={"turns": [[40_000_000] * 2] * 10})
    twice = RowSamples(name="twice", launches=[Launch(runs={"base": base, "head": head}, seconds=1) for head in heads])
    toy_repository.write({"s.json": samples(twice, row("stalls", head={"stall": 0.5})).model_dump_json()})

    rows = toy_repository.perfbot("report", "s.json", "--format", "json").rows
    page = toy_repository.perfbot("report", "s.json", "--format", "markdown").stdout

    assert {(each["speed"], each["metric"]) for each in rows.values()} == {("slower", "total")}
    assert [line.split()[0] for line in page.splitlines() if "look for stalls" in line] == ["stalls"]


def test_the_exit_code_outlasts_a_closed_pipe_and_an_ascii_terminal(toy_repository):
    toy_repository.write({"s.json": samples(row("a")).model_dump_json()})
    reader, writer = os.pipe()
    os.close(reader)
    for arguments, code in ((["s.json"], 0), (["s.json", "--format", "json"], 0), (["missing.json"], 2)):
        assert toy_repository.perfbot("report", *arguments, stdout=writer, stderr=writer).returncode == code
    os.close(writer)
    ascii_only = toy_repository.environment | {"PYTHONIOENCODING": "ascii"}
    assert toy_repository.perfbot("report", "s.json", env=ascii_only).stdout.startswith("? OK to merge")


@pytest.mark.parametrize(
    ("arguments", "files", "message"),
    [
        (["compare", "nope"], {}, "unknown revision 'nope'"),
        (["compare", "--models", "tyo"], {}, "valid: toy"),
        (["compare", "--suite", "nope"], {}, "suite 'nope' is neither a file nor bundled"),
        (["compare", "--resolution", "3"], {}, "such as 3%"),
        (["compare", "--shard", "2/2"], {}, "shard 2/2 is empty"),
        (["compare", "--save", "no/where.json"], {}, "cannot save to no/where.json"),
        (["compare"], {".github/perfbot.toml": "backend ="}, "perfbot.toml of the working tree: not valid TOML"),
        (["compare"], {".github/perfbot.toml": "biuld = 'make'"}, "did you mean 'build'?"),
        (["compare"], {".github/perfbot.toml": "time_budget = true"}, "time_budget: takes a number"),
        (["compare"], {".github/perfbot.toml": "[options]\nresolution = '1%'"}, "'resolution' is among the options"),
        (["compare"], {"suite.toml": ROW + "options = {threads = 4}"}, "the row toy: threads is no option"),
        (["compare"], {"suite.toml": ROW + "batch ="}, "the head breaks the suite: suite.toml: not valid TOML"),
        (["compare"], {"suite.toml": ROW.replace("toy.onnx", "gone.onnx")}, "breaks the suite: toy: there is no model"),
        (["compare"], {"toy.onnx": "not a model"}, "the head breaks the suite: toy.onnx is not an ONNX model"),
        (["models"], {"suite.toml": ROW + "[model.options]\nbatch = 4"}, "'batch' is among the options"),
        (["compare", "--suite", "suite.toml"], {"toy.onnx": "not a model"}, "toy.onnx"),
        (["report", "s.json"], {"s.json": json.dumps({"version": 2})}, "s.json is from a later release"),
        (["report", "s.json"], {"s.json": json.dumps({"verdict": "ok"})}, "samples come from `--save`"),
        (["report", "s.json"], {}, "s.json cannot be read"),
    ],
)
def test_bad_input_gets_one_message(toy_repository, arguments, files, message):
    toy_repository.write(files)

    run = toy_repository.perfbot(*arguments)

    assert (run.returncode, run.stdout) == (2, "")
    [line] = [line for line in run.stderr.splitlines() if not line.startswith(("Checking out", "Reading", "["))]
    assert line.startswith("error: ")
    assert message in line


def test_outside_a_repository(toy_repository, tmp_path):
    run = toy_repository.perfbot("compare", cwd=tmp_path)

    assert run.returncode == 2
    assert "is not in a usable git repository" in run.stderr

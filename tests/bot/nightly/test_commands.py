"""The real commands, on a commit that doesn't build, which takes little timing."""


def test_bisect_names_the_commit_in_full(toy_repository):
    toy_repository.configure(build="false")
    culprit = toy_repository.commit()

    run = toy_repository.perfbot("bisect", "HEAD~", "HEAD", "--models", "toy", "--format", "json")

    assert (run.returncode, run.report["commit"]) == (0, culprit)


def test_a_failed_night_is_stored_and_exported(toy_repository, tmp_path):
    toy_repository.environment = {
        key: value for key, value in toy_repository.environment.items() if "GITHUB" not in key
    }
    toy_repository.configure(build="false", nightly_suite="suite.toml")
    commit = toy_repository.commit()

    run = toy_repository.perfbot("nightly", "--history", tmp_path / "history", "--format", "json")

    assert (run.returncode, run.report["verdict"], run.report["gaps"]) == (3, "error", ["toy"])
    _, line = toy_repository.perfbot("history", "--history", tmp_path / "history").stdout.splitlines()
    assert commit in line and ",toy,gap," in line
    assert "name a history" in toy_repository.perfbot("history").stderr

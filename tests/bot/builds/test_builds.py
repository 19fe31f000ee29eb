import shutil
import subprocess
import zipfile

import pytest

from bot.builds.checkout import check_out
from bot.builds.environments import Recipe, build
from bot.builds.revisions import Revision, resolve_base, resolve_head
from bot.core.errors import InputError, RunError
from bot.system.git import Git
from bot.system.processes import SideFailed


@pytest.fixture(autouse=True)
def _cache(bot_environment, monkeypatch):
    for name in ("XDG_CACHE_HOME", "UV_CACHE_DIR"):
        monkeypatch.setenv(name, bot_environment[name])


def default_base(repository, head=None):
    git = Git(repository.root)
    return resolve_base(git, None, resolve_head(git, head)).commit


def working_tree(repository):
    git = Git(repository.root)
    return check_out(git, resolve_head(git, None))


def contents(checkout):
    paths = (path for path in checkout.source.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(checkout.source)): path.read_text() for path in paths}


def test_default_base(make_repository):
    repository = make_repository()
    with pytest.raises(InputError, match="no commit yet"):
        default_base(repository)
    first = repository.commit({"a": "1"})
    assert default_base(repository) == first
    second = repository.commit({"a": "2"})
    repository.write({"notes": "untracked"})
    assert default_base(repository) == first
    repository.write({"a": "edited"})
    assert default_base(repository) == second
    repository.git("switch", "--quiet", "--create", "feature")
    repository.commit()
    tip = repository.commit()
    repository.git("switch", "--quiet", "main")
    repository.commit({"b": "main moves on"})
    assert default_base(repository, "feature") == second
    repository.git("switch", "--quiet", "--detach", tip)
    assert default_base(repository) == second


def test_a_default_branch_with_an_unusual_name(make_repository, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    repository = make_repository()
    first, fork = repository.commit(), repository.commit()
    repository.git("branch", "--move", "stable")
    assert default_base(repository) == first
    repository.git("switch", "--quiet", "--create", "feature")
    repository.git("branch", "old", first)
    repository.commit()
    repository.commit()
    with pytest.raises(InputError, match="may be any of old, stable: name a BASE"):
        default_base(repository)
    repository.git("config", "init.defaultBranch", "old")
    repository.git("branch", "master")
    assert default_base(repository) == first
    repository.git("branch", "--delete", "old", "master")
    assert default_base(repository) == fork


def test_a_clone_of_one_branch_is_not_judged_by_its_last_commit(make_repository):
    origin = make_repository()
    fork = origin.commit()
    origin.git("branch", "--move", "stable")
    origin.git("switch", "--quiet", "--create", "feature")
    origin.commit({"kernel": "slower"})
    origin.commit({"notes": "harmless"})
    origin.git("switch", "--quiet", "stable")
    clone = make_repository("clone", clone=["--depth=1", "--branch=feature", origin.root.as_uri()])

    with pytest.raises(InputError, match="lacks the default branch") as caught:
        default_base(clone)
    clone.git(*str(caught.value).split("`")[1].split()[1:])
    assert default_base(clone) == fork


def test_a_clone_without_blobs(make_repository):
    origin = make_repository()
    origin.git("config", "uploadpack.allowFilter", "true")
    parent = origin.commit({"a": "1"})
    origin.commit({"a": "2"})
    clone = make_repository("clone", clone=["--filter=blob:none", origin.root.as_uri()])
    with check_out(Git(clone.root), Revision(parent)) as base:
        assert contents(base) == {"a": "1"}


def test_a_shallow_clone(make_repository):
    origin = make_repository()
    parent = origin.commit({"a": "1"})
    origin.commit({"a": "2"})
    clone = make_repository("clone", clone=["--depth=1", origin.root.as_uri()])
    clone.git("switch", "--quiet", "--detach")
    clone.git("remote", "set-url", "origin", "../repository")

    assert default_base(clone) == parent
    with working_tree(clone) as head, check_out(Git(clone.root), Revision(parent)) as base:
        assert (contents(base), contents(head)) == ({"a": "1"}, {"a": "2"})
    assert not Git(clone.root).commit(parent)
    shutil.rmtree(origin.root)
    with pytest.raises(InputError, match="git fetch --unshallow"), check_out(Git(clone.root), Revision(parent)):
        pass
    with pytest.raises(InputError, match="git fetch --unshallow"):
        resolve_head(Git(clone.root), "HEAD~1")


def test_the_working_tree_equals_the_commit_made_from_it(make_repository):
    repository = make_repository()
    names = ("edited", "deleted", "moved", "file", "folder/inner", "link/inner")
    repository.commit({".gitignore": "ignored"} | dict.fromkeys(names, "old"))
    repository.git("mv", "moved", "renamed")
    repository.git("rm", "-r", "deleted", "file", "folder")
    shutil.rmtree(repository.root / "link")
    (repository.root / "link").symlink_to("file")
    repository.write(dict.fromkeys(("edited", "ignored", "new dir/é", "file/inner", "folder"), "new"))

    with working_tree(repository) as edited:
        assert edited.edited
        new = dict.fromkeys(("edited", "new dir/é", "file/inner", "folder"), "new")
        assert contents(edited) == {".gitignore": "ignored", "renamed": "old", **new}
        with check_out(Git(repository.root), Revision(repository.commit())) as committed:
            assert committed.digest == edited.digest
            assert len(str(committed.source)) == len(str(edited.source))
    assert not edited.source.exists()


def test_submodules_follow_the_revision(make_repository):
    library, repository = make_repository("library"), make_repository()
    old = library.commit({"kernel": "old"})
    library.commit({"kernel": "new"})
    repository.git("-c", "protocol.file.allow=always", "submodule", "add", "--quiet", library.root, "third/lib")
    newer = repository.commit()
    repository.git("-C", "third/lib", "switch", "--quiet", "--detach", old)
    repository.write({"third/lib/extra": "untracked"})

    with check_out(Git(repository.root), Revision(newer)) as base, working_tree(repository) as head:
        assert (contents(base)["third/lib/kernel"], contents(head)["third/lib/kernel"]) == ("new", "old")
        assert "third/lib/extra" in contents(head).keys() - contents(base).keys()
    # In a clone without the submodule, its URL is a path on this machine, which a revision may not name.
    with (
        pytest.raises(InputError, match="submodule third/lib"),
        working_tree(make_repository("clone", [repository.root])),
    ):
        pass


def add_wheel(folder, version):
    with zipfile.ZipFile(folder / f"perfbot_test_kernels-{version}-py3-none-any.whl", "w") as wheel:
        info = f"perfbot_test_kernels-{version}.dist-info"
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: perfbot-test-kernels\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def test_a_build_is_reused_until_a_dependency_moves(make_repository, tmp_path, monkeypatch):
    repository = make_repository()
    repository.commit({"needs.txt": "perfbot-test-kernels"})
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path))

    def built():
        with working_tree(repository) as checkout:
            return build(checkout, Recipe("uv pip install -r needs.txt", "", 300, []))

    add_wheel(tmp_path, "1.0")
    first = built()
    monkeypatch.setenv("UV_OFFLINE", "1")
    assert built().python == first.python
    add_wheel(tmp_path, "2.0")
    second = built()

    assert [one.dependencies["perfbot-test-kernels"] for one in (first, second)] == ["1.0", "2.0"]
    assert {path.stat().st_nlink for path in first.python.parents[1].glob("lib/*/*/numpy/*.py")} == {1}
    subprocess.run([first.python, "-I", "-m", "pip", "--version"], check=True, capture_output=True)


def test_a_setup_step_runs_every_time_and_its_exports_last(make_repository, tmp_path):
    repository, log = make_repository(), tmp_path / "log"
    repository.commit()
    recipe = Recipe(f"echo build $TOOL >> {log}", f"echo setup >> {log}; export TOOL=clang SDK=$PWD/sdk", 300, [])

    for _ in range(2):
        with working_tree(repository) as checkout:
            built = build(checkout, recipe)

    assert log.read_text().splitlines() == ["setup", "build clang", "setup"]
    assert built.environment["SDK"] == str(built.checkout / "sdk")
    with pytest.raises(SideFailed, match="setup command exited with status 5"), working_tree(repository) as checkout:
        build(checkout, Recipe("true", "exit 5", 300, []))


def test_another_toolchain_or_passed_variable_makes_another_build(make_repository, tmp_path, monkeypatch):
    repository, compiler = make_repository(), tmp_path / "cxx"
    repository.commit({"kernel.cpp": ""})
    monkeypatch.setenv("CXX", f"sh {compiler}")
    builds = []
    for version, flags in (("12", "-O2"), ("12", "-O2"), ("13", "-O2"), ("13", "-O3")):
        compiler.write_text(f"echo g++ {version}")
        monkeypatch.setenv("MY_FLAGS", flags)
        with working_tree(repository) as checkout:
            builds.append(build(checkout, Recipe("true", "", 300, ["MY_*"])))

    assert [built.python == builds[0].python for built in builds[:3]] == [True, True, False]
    assert builds[3].python != builds[2].python
    assert [built.dependencies["c++"] for built in builds[1:3]] == ["g++ 12", "g++ 13"]


def test_a_build_times_out(make_repository):
    repository = make_repository()
    repository.commit()
    with pytest.raises(SideFailed, match=r"build time-out of 1\.5 s"), working_tree(repository) as checkout:
        build(checkout, Recipe("sleep 600", "", 1.5, []))
    assert not checkout.home.path.exists()


def test_a_silent_failure_on_a_full_disk_blames_no_side(make_repository, monkeypatch):
    repository = make_repository()
    repository.commit()
    with working_tree(repository) as checkout:
        monkeypatch.setattr("bot.core.errors._NEARLY_FULL", 2**70)
        with pytest.raises(RunError, match="the disk filled up"):
            build(checkout, Recipe("true", "kill -BUS $$", 300, []))
        with pytest.raises(InputError, match="No space left"):
            Git(checkout.source).run("config", "no key")

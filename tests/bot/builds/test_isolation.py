"""Each side must get all of its revision, and run that and nothing else."""

import shutil
import zipfile

import pytest

from tests.bot.in_process import InProcessRepository
from tests.conftest import QUICK_BUILD


def refusal(repository):
    run = repository.compare()
    assert (run.returncode, run.report["verdict"]) == (3, "error")
    return run.report["error"]


def test_a_build_that_installs_to_a_shared_prefix(toy_repository, tmp_path):
    toy_repository.replace("backend.py", "0.00005", f"float(open('{tmp_path}/installed').read())")
    toy_repository.configure(build=f"{QUICK_BUILD}; cp seconds {tmp_path}/installed")
    toy_repository.commit({"seconds": "0.00005"})
    toy_repository.write({"seconds": "0.0002"})

    assert f"both use {tmp_path}/installed, which a build wrote outside" in refusal(toy_repository)
    (tmp_path / "installed").write_text("0.0001")  # as the build of a third commit would
    assert "which a build wrote outside" in refusal(toy_repository)


def test_a_build_that_is_linked_to_from_a_shared_prefix(toy_repository, tmp_path):
    toy_repository.replace("backend.py", "0.00005", f"float(open('{tmp_path}/current/seconds').read())")
    toy_repository.configure(build=f"{QUICK_BUILD}; ln -sfn $PWD {tmp_path}/current")
    toy_repository.commit({"seconds": "0.00005"})
    toy_repository.write({"seconds": "0.0002"})

    assert "/source/seconds, of another build" in refusal(toy_repository)


def test_an_installed_program_in_place_of_the_checkouts(toy_repository, tmp_path):
    toy_repository.replace("backend.py", "0.00005", "float(subprocess.check_output('toy-compiler'))")
    toy_repository.commit({"bin/toy-compiler": "#!/bin/sh\necho 0.00005"})
    (toy_repository.root / "bin/toy-compiler").chmod(0o755)
    toy_repository.commit()
    shutil.copy(toy_repository.root / "bin/toy-compiler", tmp_path)
    toy_repository.environment["PATH"] += f":{tmp_path}"
    toy_repository.replace("bin/toy-compiler", "0.00005", "0.0002")

    assert f"both use {tmp_path}/toy-compiler, in place of" in refusal(toy_repository)


@pytest.mark.parametrize(
    ("changed", "message"),
    [("toy_kernels.py", "toy_kernels.py has changed, but both import one"), ("kernels.c", "release toy-kernels 1.0")],
)
def test_a_release_that_shadows_the_checkout(toy_repository, tmp_path, changed, message):
    with zipfile.ZipFile(tmp_path / "toy_kernels-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("toy_kernels.py", "")
        wheel.writestr("toy_kernels-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: toy-kernels\nVersion: 1.0\n")
        wheel.writestr("toy_kernels-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("toy_kernels-1.0.dist-info/RECORD", "toy_kernels.py,,\n")
    toy_repository.replace("backend.py", "import time\n", "import time\nimport toy_kernels\n")
    toy_repository.configure(build=f"{QUICK_BUILD} --find-links {tmp_path} toy-kernels")
    toy_repository.commit({"toy_kernels.py": ""})
    toy_repository.write({changed: "# slower"})

    error = refusal(toy_repository)

    assert message in error and "site-packages/toy_kernels.py" in error


def test_a_changed_file_may_be_named_like_the_bots_own_worker(toy_repository):
    toy_repository.commit({"tools/worker.py": ""})
    toy_repository.write({"tools/worker.py": "# edited"})

    assert toy_repository.compare().rows["toy"]["accuracy"] == "pass"


def build_logs(repository):
    """Of builds that end in failure, so that their output is shown."""
    run = repository.compare()
    return [run.rows["toy"][role]["failure"]["log"] for role in ("base", "head")], run.report["lfs_pointers"]


def test_a_build_can_ask_git_for_its_version(toy_repository):
    toy_repository.configure(build="git describe --tags --dirty; git describe; git rev-list --count HEAD; false")
    toy_repository.git("tag", "--annotate", "--message", "One", "v1.0")
    toy_repository.commit()
    toy_repository.git("tag", "light")
    toy_repository.commit()
    toy_repository.git("tag", "later", toy_repository.git("commit-tree", "-p", "HEAD", "-m", "Later", "HEAD^{tree}"))
    toy_repository.replace("backend.py", "SCALE = 1", "SCALE = 2")
    light, annotated = toy_repository.git("describe", "--tags"), toy_repository.git("describe")

    logs, _ = build_logs(toy_repository)

    assert logs == [f"{light}\n{annotated}\n3", f"{light}-dirty\n{annotated}\n3"]


def test_git_lfs_content_is_used_and_a_pointer_that_is_left_is_named(toy_repository, make_repository):
    origin = toy_repository
    origin.git("lfs", "install", "--local")
    origin.git("lfs", "track", "*.onnx", "*.bin")
    origin.git("add", "--renormalize", ".")
    origin.configure(build="cat tiles.bin; git status --short; false")
    origin.commit({"tiles.bin": "old tiles", "lost.bin": "lost"})
    origin.commit({"tiles.bin": "new tiles"})
    assert origin.git("show", "HEAD:toy.onnx").startswith("version https://git-lfs")
    oids = {name: oid for oid, _, name in map(str.split, origin.git("lfs", "ls-files", "--long").splitlines())}

    def lose(name):
        origin.write({name: origin.git("show", f"HEAD:{name}") + "\n"})  # or `git status` may store it again
        origin.git("add", name)
        next(origin.root.glob(f".git/lfs/objects/*/*/{oids[name]}")).unlink()

    lose("lost.bin")
    assert build_logs(origin) == (["old tiles", "new tiles"], ["lost.bin"])
    made = make_repository("clone", clone=["--no-checkout", origin.root.as_uri()])
    clone = InProcessRepository(made.root, made.environment)
    clone.environment["GIT_LFS_SKIP_SMUDGE"] = "1"  # so the content has to be fetched
    clone.git("checkout", "--quiet", "main")
    assert build_logs(clone) == (["old tiles", "new tiles"], ["lost.bin"])

    clone.commit({".lfsconfig": f"[lfs]\nurl = {origin.root.as_uri()}/.git"})
    assert "toy.onnx is a Git LFS pointer" in clone.perfbot("compare", "HEAD", "HEAD").stderr

    clone.git("reset", "--quiet", "--hard", "HEAD^")
    lose("tiles.bin")
    assert "tiles.bin has changed, but is only a Git LFS pointer" in refusal(clone)

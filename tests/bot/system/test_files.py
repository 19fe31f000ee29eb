import resource
import subprocess
import sys

from bot.system.files import write_whole


def test_a_link_and_a_mode_are_kept(tmp_path):
    (tmp_path / "file").touch(0o600)
    (tmp_path / "link").symlink_to("file")
    write_whole(tmp_path / "link", b"new")
    assert ((tmp_path / "file").read_bytes(), (tmp_path / "file").stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    script = "import pathlib, bot.system.files; bot.system.files.write_whole(pathlib.Path('file'), bytes(10_000))"
    run = subprocess.run(
        [sys.executable, "-B", "-c", script],
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert run.stderr.endswith("File too large: 'file'\n")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"file": b"old"}

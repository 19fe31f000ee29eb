"""What a pass gains, by racing HEAD with it off and on: `python -m tests.acceptance.compiler.pass_gains [GROUP…]`."""

import json
import subprocess
import sys
from pathlib import Path

GROUPS = {
    "parallel": "combine_parallel_conv,combine_parallel_dense,combine_parallel_batch_matmul",
    "concat": "push_into_concat,fuse_concat,write_in_place",
    "copies": "vectorise_copies",
}


def main() -> None:
    compare = [Path(sys.executable).with_name("perfbot"), "compare", "HEAD", "HEAD", "--resolution", "5%"]
    compare += ["--format", "json", "--suite", Path(__file__).with_suffix(".toml")]
    for group in sys.argv[1:] or GROUPS:
        command = [*compare, "--base-option", f"disable={GROUPS[group]}"]
        for row in json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)["rows"]:
            low, high = row["interval"]
            print(f"| {group} | {row['name']} | {row['change']:+.1%} ({low:+.1%} … {high:+.1%}) |", flush=True)


if __name__ == "__main__":
    main()

"""Races the working tree against a revision on published weights, whose structure decides which methods apply.

`python -m tests.acceptance.compiler.pretrained_speed DIR BASE`, where DIR holds what
`python -m bench_suite.export --pretrained DIR NAME…` wrote.
"""

import subprocess
import sys
from pathlib import Path


def main() -> None:
    folder, base = Path(sys.argv[1]).absolute(), sys.argv[2]
    rows = (f'[[model]]\nname = "{path.stem}"\nsource = "{path.name}"\n' for path in sorted(folder.glob("*.onnx")))
    (suite := folder / "suite.toml").write_text("\n".join(rows))
    perfbot = Path(sys.executable).with_name("perfbot")
    sys.exit(subprocess.call([perfbot, "compare", base, "--suite", suite, *sys.argv[3:]]))


if __name__ == "__main__":
    main()

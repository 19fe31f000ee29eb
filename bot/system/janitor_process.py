"""The janitor's process: when the bot's end of the pipe closes, for whatever reason, clear up what it still held."""

import contextlib
import json
import os
import shutil
import signal
import sys
import time


def main() -> None:
    held: set[int | str] = set()
    for line in sys.stdin:
        hold, item = json.loads(line)
        (held.add if hold else held.discard)(item)
    for group in held:
        if isinstance(group, int):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
    if held:
        time.sleep(0.1)  # a killed process may still finish the write that it was in
    for directory in held:
        if isinstance(directory, str):
            shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    main()

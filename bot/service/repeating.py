"""Work that comes round by the clock."""

import logging
import threading
import time
from collections.abc import Callable

_log = logging.getLogger(__name__)


def repeat(action: Callable[[], object], seconds: float) -> None:
    def loop() -> None:
        while True:
            try:
                action()
            except Exception:
                _log.exception("A periodic task failed, and will be tried again")
                time.sleep(5)
            time.sleep(seconds)

    threading.Thread(target=loop, daemon=True).start()

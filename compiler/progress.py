"""Where a compile says how far it is. Nothing is shown unless a caller, such as a command, adds a handler."""

import logging

PROGRESS = logging.getLogger("compiler.progress")

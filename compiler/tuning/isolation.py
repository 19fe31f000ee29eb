"""Runs code that may crash or hang in a process of its own."""

import faulthandler
import multiprocessing
import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from compiler.errors import CompilerError

_Message = TypeVar("_Message")


class CrashError(CompilerError):
    pass


def end_after(seconds: float) -> None:
    """For the child. It works inside native code too, and after the parent has been killed."""
    signal.setitimer(signal.ITIMER_REAL, seconds)


def in_child(work: Callable[[], Iterable[_Message]]) -> Iterator[_Message]:
    """Gives what `work` yields in a forked process."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def serve() -> None:
        receiver.close()
        faulthandler.disable()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        with suppress(BrokenPipeError):  # the parent is gone
            try:
                for message in work():
                    sender.send(message)
            except (CompilerError, MemoryError) as error:
                sender.send(error)

    child = context.Process(target=serve, daemon=True)
    child.start()
    sender.close()
    try:
        with receiver, suppress(EOFError):
            while True:
                message = receiver.recv()
                if isinstance(message, Exception):
                    raise message
                yield message
        child.join()
    finally:
        child.kill()
        child.join()
    if code := child.exitcode:
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        raise CrashError("it hung" if code == -signal.SIGALRM else f"it crashed ({cause})")

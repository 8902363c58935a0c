"""The ``dedis`` command's way of starting and ending."""

import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from importlib import import_module
from typing import NoReturn

from ..errors import InputError, disk_is_full, interrupted
from .arguments import parser


def _explain(error: BaseException) -> str:
    if disk_is_full(error):
        return "the disk is full: free some space and run the same command, as finished work is kept"
    if isinstance(error, BrokenExecutor | MemoryError):
        return "ran out of memory, or a worker was killed: run it again with fewer --jobs, or on a larger machine"
    return " ".join(str(error).splitlines())


def _import_nibabel() -> None:
    """Without its optional import of pydicom, which would be a tenth of a synthesis."""
    if sys.modules.setdefault("pydicom", None) is None:  # type: ignore[arg-type]
        try:
            import_module("nibabel")
        finally:
            del sys.modules["pydicom"]


def _interrupt(*_: object) -> NoReturn:
    interrupted.set()
    raise KeyboardInterrupt


def console() -> int:
    """`main` as a program of its own."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    sys.unraisablehook = lambda lost: None if lost.exc_type is KeyboardInterrupt else sys.__unraisablehook__(lost)
    return main()


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe may not take every letter of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    args = parser().parse_args(argv)
    handler, log = logging.StreamHandler(), logging.getLogger("dedis")
    handler.setFormatter(logging.Formatter("dedis: %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        import dltoolbox

        _import_nibabel()
        from . import commands

        expected = InputError, OSError, MemoryError, BrokenExecutor, dltoolbox.BackendError, dltoolbox.DivergenceError
        try:
            with dltoolbox.use_backend(getattr(args, "backend", None) or dltoolbox.get_backend().name):
                return getattr(commands, args.run)(args) or 0
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except expected as error:
            log.error("error: %s", _explain(error))
            return 1
    except KeyboardInterrupt:
        log.error("interrupted; finished work is kept, and the same command goes on from there")
        return 130
    finally:
        log.removeHandler(handler)

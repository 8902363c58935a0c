"""The ways in which a user can end a run."""

import errno
import threading

interrupted = threading.Event()
"""Set by the command's Ctrl-C, whose exception is lost if it lands in a library's finaliser."""


class InputError(ValueError):
    """A mistake in a file or an argument. The message names it, the cause and the cure, in one line."""


def disk_is_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

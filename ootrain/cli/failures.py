"""The one place where errors become messages and exit statuses."""

import errno
import os
from collections.abc import Callable

import click

from ootrain.cli.console import log
from ootrain.errors import OotrainError, TryAgain

_FULL = "Free some space, or put the output or --scratch on another disk, and run this again."
_FORBIDDEN = "Check the permissions of the file and its folder, or choose another place."
_ADVICE = {
    errno.ENOSPC: _FULL,
    errno.EDQUOT: _FULL,
    errno.EFBIG: "Raise the limit on file size (ulimit -f) and run this again.",
    errno.EACCES: _FORBIDDEN,
    errno.EPERM: _FORBIDDEN,
    errno.EROFS: "Put the output and --scratch in a folder that can be written to.",
    errno.ENOENT: "Check the name, and that nothing moves the file during the run.",
    errno.EISDIR: "Give the name of a file.",
    errno.EMFILE: "Raise the limit on open files (ulimit -n), or lower --threads.",
    errno.ENOMEM: "Lower --memory to what this process is allowed.",
}


def exit_status(job: Callable[[], object]) -> int:
    """Run `job`, and report its failure in one message."""
    try:
        job()
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        log("Stopped by SIGINT.")
        return TryAgain.exit_status
    except OotrainError as error:
        log(str(error) if isinstance(error, TryAgain) else f"Error: {error}")
        return error.exit_status
    except OSError as error:
        log(f"Error: {_describe(error)}")
        return 1
    except MemoryError:
        log(f"Error: The system has no more memory to give. {_ADVICE[errno.ENOMEM]}")
        return 1
    return 0


def _describe(error: OSError) -> str:
    if not error.errno:
        return str(error)
    where = "" if error.filename is None else f"{error.filename}: "
    advice = _ADVICE.get(error.errno, "Run this again once that is put right.")
    return f"{where}{os.strerror(error.errno)}. {advice}"

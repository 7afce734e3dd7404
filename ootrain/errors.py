"""The failures that users see. A message says where, what, and what to do."""

import difflib
from collections.abc import Iterable


class OotrainError(Exception):
    """A failure with a message for the user."""

    exit_status = 1


class UsageError(OotrainError):
    """The options are wrong, whatever the data holds."""

    exit_status = 2


class TryAgain(OotrainError):
    """The job stopped early or is locked by another run. The same command carries on."""

    exit_status = 75


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest of `known`, or nothing if none is close."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""

"""Names that must differ from each other where a user's columns meet ours."""

from collections.abc import Iterable, Sequence


def distinct_names(wanted: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """`wanted`, with underscores added to any name that is taken or has come before."""
    used, others = set(taken), set(wanted)
    names = []
    for original in wanted:
        name = original
        while name in used or (name != original and name in others):
            name += "_"
        used.add(name)
        names.append(name)
    return names

"""What the library tells whoever is watching. This base class passes on only warnings."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    def note(self, message: str) -> None:
        """Report one line, such as a choice that was made for the user."""

    def warn(self, message: str) -> None:
        """Report that the input may not mean what it was read as. Nothing silences this."""
        warnings.warn(message, stacklevel=2)

    @contextmanager
    def task(
        self, name: str, total: int | None, unit: str, done: int = 0
    ) -> Iterator[Callable[[int], None]]:
        """Follow a long step. The function yielded adds to the amount done."""
        yield lambda amount: None

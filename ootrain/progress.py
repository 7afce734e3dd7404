"""What the library tells whoever is watching. This base class tells nobody."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    def note(self, message: str) -> None:
        """Report one line, such as a choice that was made for the user."""

    @contextmanager
    def task(
        self, name: str, total: int | None, unit: str, done: int = 0
    ) -> Iterator[Callable[[int], None]]:
        """Follow a long step. The function yielded adds to the amount done."""
        yield lambda amount: None

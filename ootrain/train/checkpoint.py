"""A training checkpoint is the model so far. Resuming recomputes the scores from its trees."""

import time
from pathlib import Path

from ootrain.atomic import atomic_output, beside
from ootrain.document import load_document, write_document
from ootrain.model.file import FORMAT_VERSION, as_tree, model_from_json, model_pieces
from ootrain.model.model import Model
from ootrain.progress import Progress

INTERVAL_SECONDS = 30.0
_LARGEST_SHARE_OF_TIME = 0.02


class Checkpoint:
    """`key` stands for the data and the options. Only a run with the same key resumes."""

    def __init__(self, output: Path, key: str) -> None:
        self.path, self.key = beside(output, "checkpoint"), key
        self.journal_path = beside(output, "journal")  # what a linear fit keeps instead
        self._due = time.monotonic() + INTERVAL_SECONDS

    @property
    def files(self) -> list[Path]:
        return [self.path, self.journal_path]

    def load(self, progress: Progress) -> Model | None:
        if not self.path.exists():
            return None
        remedy = "Delete it to train from the start."
        data = self.path.read_bytes()
        content = load_document("checkpoint", FORMAT_VERSION, data, self.path, remedy, as_tree)
        model = model_from_json(content, self.path, remedy)
        if content.get("key") != self.key:
            progress.note(f"{self.path} is for other data or options, so training starts afresh.")
            return None
        progress.note(f"Resuming from the checkpoint at iteration {model.iterations}.")
        return model

    def save(self, model: Model) -> None:
        started = time.monotonic()
        with atomic_output(self.path) as temporary:
            write_document(
                "checkpoint", FORMAT_VERSION, model_pieces(model, key=self.key), temporary
            )
        ended = time.monotonic()
        self._due = ended + max(INTERVAL_SECONDS, (ended - started) / _LARGEST_SHARE_OF_TIME)

    def save_if_due(self, model: Model) -> None:
        if time.monotonic() >= self._due:
            self.save(model)

    def clear(self) -> None:
        beside(self.path, "partial").unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)
        self.journal_path.unlink(missing_ok=True)

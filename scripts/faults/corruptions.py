"""Seeded damage to a store. Usage: python -m scripts.faults.corruptions [--count 1000]"""

import random
import re
from collections import Counter
from pathlib import Path

from scripts.faults import harness
from scripts.faults.harness import COLUMN_OPTIONS, attempt, succeed

# Each kind of damage gives the new content of some files; None deletes one.
Files = dict[Path, bytes]


def flipped_bit(path: Path, files: Files, chance: random.Random) -> dict:
    content = bytearray(files[path])
    reach = chance.choice([min(80, len(content)), len(content)])  # the heads get their share
    content[chance.randrange(reach)] ^= 1 << chance.randrange(8)
    return {path: bytes(content)}


def cut(path: Path, files: Files, chance: random.Random) -> dict:
    size = len(files[path])
    return {path: files[path][: chance.choice([0, size - 1, chance.randrange(size)])]}


def lengthened(path: Path, files: Files, chance: random.Random) -> dict:
    return {path: files[path] + chance.randbytes(chance.randint(1, 9))}


def zeroed(path: Path, files: Files, chance: random.Random) -> dict:
    start = chance.randrange(len(files[path])) // 512 * 512
    lost = files[path][start : start + 512]
    return {path: files[path][:start] + bytes(len(lost)) + files[path][start + 512 :]}


def deleted(path: Path, files: Files, chance: random.Random) -> dict:
    return {path: None}


def swapped(path: Path, files: Files, chance: random.Random) -> dict:
    """With a file of nearly the same size, which is the hardest to notice."""
    others = [other for other in files if files[other] != files[path]]
    others.sort(key=lambda other: abs(len(files[other]) - len(files[path])))
    other = chance.choice(others[:3])
    return {path: files[other], other: files[path]}


def edited_number(path: Path, files: Files, chance: random.Random) -> dict:
    path = chance.choice([other for other in files if other.name == "zarr.json"])
    number = chance.choice(list(re.finditer(rb"(?<=[ :,\[])\d+", files[path])))
    changed = b"%d" % (int(number[0]) + 1)
    return {path: files[path][: number.start()] + changed + files[path][number.end() :]}


KINDS = flipped_bit, cut, deleted, swapped, flipped_bit, edited_number, lengthened, zeroed


def put(files: dict) -> None:
    for path, content in files.items():
        path.unlink() if content is None else path.write_bytes(content)


def result_of(command: list, output: Path):
    output.unlink(missing_ok=True)
    finished = attempt(*command, "--quiet")
    return finished, (finished.output, output.exists() and output.read_bytes())


def trials(root: Path, count: int, seed: int) -> Counter:
    """Damage a store. `verify` must name the file; other commands must refuse or be unaffected."""
    chance, counted = random.Random(seed), Counter()
    store, model, output = root / "s.zarr", root / "model.json", root / "output.csv"
    with harness.in_miniature():
        succeed(
            "convert", harness.write_table(root / "t.csv", 10_000), "-o", store, *COLUMN_OPTIONS
        )
        succeed("train", store, "-o", model, "--num-iterations", 3)
        commands = [
            ["train", store, "-o", output, "--num-iterations", 2, "--valid-from", "2026-03-01"],
            ["predict", model, store, "-o", output],
            ["evaluate", model, store, "--json"],
        ]
        expected = [result_of(command, output)[1] for command in commands]
        files = {path: path.read_bytes() for path in sorted(store.rglob("*")) if path.is_file()}
        for trial in range(count):
            kind, changes = KINDS[trial % len(KINDS)], {}
            while all(files[path] == content for path, content in changes.items()):
                changes = kind(chance.choice(list(files)), files, chance)
            put(changes)
            refusals = [attempt("verify", store, "--quiet")]
            for command, undamaged in zip(commands, expected, strict=True):
                finished, result = result_of(command, output)
                assert result == (("", False) if finished.status else undamaged), (trial, command)
                refusals += [finished] if finished.status else []
                counted[f"{command[0]}: {'refused' if finished.status else 'unaffected'}"] += 1
            for refusal in refusals:
                named = any(str(path) in refusal.log for path in changes)
                assert refusal.status == 1 and named, (trial, list(changes), refusal)
            counted[f"verify named the file: {kind.__name__}"] += 1
            put({path: files[path] for path in changes})
    return counted


if __name__ == "__main__":
    harness.main(trials, 1000)

"""Every random choice has its own seed, so that none depends on what ran before it."""

import hashlib


def derived_seed(seed: int, purpose: str, *numbers: int) -> int:
    """32 bits that depend on nothing but the arguments."""
    text = " ".join(map(str, (seed, purpose, *numbers)))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=4).digest(), "little")

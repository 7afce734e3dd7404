"""Keys for the spellings of categories, and a hash table from keys to codes."""

import numpy as np

from ootrain.kernels.intrinsics import address_of, load32, lowest_bit
from ootrain.kernels.jit import helper, kernel

BLANK_KEY = np.uint64(0xCBF29CE484222325)  # where FNV-1a starts, and so the key of ""
ABSENT = -1
_FNV_PRIME = np.uint64(0x100000001B3)
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_TAB, _SPACE, _MINUS, _POINT, _ZERO, _NINE = 9, 32, 45, 46, 48, 57
_MOST_DIGITS = 19


@helper
def _short_integer(word: int, length: int) -> int:
    """The key of a word's first bytes if they spell a plain integer, or else -1.

    Codes have a few digits, in no order that a loop's branch could foresee.
    """
    digits = ((word ^ 0x30303030) << (32 - 8 * length)) & 0xFFFFFFFF
    plain = ((digits + 0x76767676) | digits) & 0x80808080 == 0
    plain &= (word & 255 != _ZERO) | (length == 1)
    pairs = (digits * 10 + (digits >> 8)) & 0x00FF00FF
    return (pairs & 255) * 100 + (pairs >> 16) if plain else -1


@kernel
def spelling_keys(
    offsets: np.ndarray, text: np.ndarray, numeric: bool, keys: np.ndarray, spans: np.ndarray
) -> None:
    """Give each spelling a key, and its (start, stop) in `text` without the spaces around it.

    An integer in its plain spelling is its own key, so that typed integers need no text. Other
    keys are hashes. If `numeric`, the zeros that end a decimal fraction are dropped first.
    """
    for row in range(len(keys)):
        start, stop = np.int64(offsets[row]), np.int64(offsets[row + 1])
        if 0 < stop - start <= 4 and start + 4 <= len(text):
            short = _short_integer(load32(address_of(text) + start), stop - start)
            if short >= 0:
                keys[row], spans[row, 0], spans[row, 1] = short, start, stop
                continue
        while start < stop and (text[start] == _SPACE or text[start] == _TAB):
            start += 1
        while start < stop and (text[stop - 1] == _SPACE or text[stop - 1] == _TAB):
            stop -= 1
        first = start + (start < stop and text[start] == _MINUS)
        at, key = first, np.uint64(0)
        while at < stop and _ZERO <= text[at] <= _NINE:
            key = key * np.uint64(10) + np.uint64(text[at] - _ZERO)
            at += 1
        if numeric and first < at < stop and text[at] == _POINT:
            end, significant = at + 1, at
            while end < stop and _ZERO <= text[end] <= _NINE:
                end += 1
                if text[end - 1] != _ZERO:
                    significant = end
            if end == stop:
                stop = significant
        plain = at == stop and 0 < at - first <= _MOST_DIGITS
        if not plain or (text[first] == _ZERO and stop - start > 1):
            key = BLANK_KEY
            for byte in text[start:stop]:
                key = (key ^ np.uint64(byte)) * _FNV_PRIME
        elif first > start:
            key = np.uint64(0) - key
        keys[row], spans[row, 0], spans[row, 1] = key, start, stop


@kernel
def look_up(
    keys: np.ndarray, codes: np.ndarray, slot_keys: np.ndarray, slot_codes: np.ndarray, add: bool
) -> tuple[int, int]:
    """Fill `codes` from the table, with ABSENT for unknown keys; or, if `add`, put them in it.

    The table has a power of two of slots, and some stay ABSENT. Return the counts of the codes
    that are 0, and that are ABSENT.
    """
    mask, zeros, absent = np.uint64(len(slot_keys) - 1), 0, 0
    shift = np.uint64(64 - lowest_bit(len(slot_keys)))  # the top bits spread neighbours best
    for row in range(len(keys)):
        key = keys[row]
        slot = (key * _SPREAD) >> shift
        while slot_keys[slot] != key and slot_codes[slot] != ABSENT:
            slot = (slot + np.uint64(1)) & mask
        if add:
            slot_keys[slot], slot_codes[slot] = key, codes[row]
        code = codes[row] = slot_codes[slot]
        zeros, absent = zeros + (code == 0), absent + (code == ABSENT)
    return zeros, absent

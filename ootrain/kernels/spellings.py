"""Keys for the spellings of categories, and a hash table from keys to codes."""

import numpy as np

from ootrain.kernels.jit import kernel

BLANK_KEY = np.uint64(0xCBF29CE484222325)  # where FNV-1a starts, and so the key of ""
ABSENT = -1
_FNV_PRIME = np.uint64(0x100000001B3)
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_TAB, _SPACE, _MINUS, _POINT, _ZERO, _NINE = 9, 32, 45, 46, 48, 57
_MOST_DIGITS = 19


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
) -> None:
    """Fill `codes` from the table, with ABSENT for unknown keys; or, if `add`, put them in it.

    The table has a power of two of slots, and some stay ABSENT.
    """
    mask = np.uint64(len(slot_keys) - 1)
    for row in range(len(keys)):
        key = keys[row]
        slot = (key * _SPREAD) >> np.uint64(40) & mask
        while slot_keys[slot] != key and slot_codes[slot] != ABSENT:
            slot = (slot + np.uint64(1)) & mask
        if add:
            slot_keys[slot], slot_codes[slot] = key, codes[row]
        else:
            codes[row] = slot_codes[slot]

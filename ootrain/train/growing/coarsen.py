"""The codes that training uses for each feature: the store's, or fewer under `--max-bin`."""

from dataclasses import dataclass

import numpy as np

from ootrain.schema import Column

# A code with this share of the rows is worth skipping in histograms.
_SPARSE_SHARE = 0.85


@dataclass(frozen=True, eq=False)
class Coding:
    recode: np.ndarray  # for each stored code, the one used
    categorical: bool
    common: int | None = None  # a code that nearly every row has

    @property
    def codes(self) -> int:
        return int(self.recode[-1]) + 1


def choose_coding(column: Column, counts: np.ndarray | None, max_bin: int | None) -> Coding:
    """`counts` are rows for each stored code, in some of the store. Without them, guess evenly."""
    recode = np.arange(column.code_count, dtype=np.uint16)
    if max_bin and not column.categorical and column.code_count - 1 > max_bin:
        recode[1:] = 1 + _merge(np.ones(len(recode) - 1) if counts is None else counts[1:], max_bin)
    if counts is None or counts.max() < _SPARSE_SHARE * counts.sum():
        return Coding(recode, column.categorical)
    return Coding(recode, column.categorical, int(recode[counts.argmax()]))


def _merge(counts: np.ndarray, bins: int) -> np.ndarray:
    """Group neighbours into `bins` of about equal rows. A very common value stays alone."""
    sizes = counts.tolist()
    fair = sum(sizes) / bins
    alone = [size > 0 and size >= fair for size in sizes]
    rows_left = sum(size for size, big in zip(sizes, alone, strict=True) if not big)
    alone_left, groups, group, filled = sum(alone), [], 0, 0
    for index, size in enumerate(sizes):
        groups_left = bins - 1 - group
        if index and groups_left:
            target = (rows_left + filled) / max(groups_left + 1 - alone_left, 1)
            full = filled + size / 2 > target or len(sizes) - index <= groups_left
            if alone[index] or alone[index - 1] or full:
                group, filled = group + 1, 0
        groups.append(group)
        filled += size
        alone_left -= alone[index]
        rows_left -= 0 if alone[index] else size
    return np.array(groups)

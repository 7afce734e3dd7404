"""Where each feature lies in the workset's panels and in a histogram.

Features with few codes share a lane, so that one update serves them all. A node's rows are
scattered, so a panel keeps as much of a row together as a cache line holds. Sums are exact, so no
layout changes a tree.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ootrain.kernels.structs import (
    BYTE_LANE_ENTRIES,
    FIELD,
    LISTED_LANES,
    LONGEST_ROW_BYTES,
    PANEL,
    SIX_LANE_ENTRIES,
    SPARSE_LANES,
)
from ootrain.train.growing.coarsen import Coding

_LINE_BYTES = 64
# A unit is a byte lane, a 16-bit lane or four 6-bit lanes. Its kind is its size in bytes.
BYTES, WORDS, SIXES = 1, 2, 3
# Fewer sparse features than this cost less as ordinary lanes.
FEWEST_SPARSE = 24

Lane = list[int]  # features, from the lowest bits up


@dataclass(frozen=True)
class _Unit:
    kind: int
    lanes: list[Lane]


class Layout:
    def __init__(self, codings: Sequence[Coding]) -> None:
        self.codings = codings
        self._bits = [max(coding.codes - 1, 1).bit_length() for coding in codings]
        self._merged = np.array([coding.codes < len(coding.recode) for coding in codings])
        self._fields: list[dict[str, Any]] = []
        sparse = [
            feature
            for feature, coding in enumerate(codings)
            if coding.common is not None and 2 < self._bits[feature] <= 8
        ]
        sparse = sparse if len(sparse) >= FEWEST_SPARSE else []
        dense = _into_panels(self._units(sorted(set(range(len(codings))) - set(sparse))))
        panels = [self._place_panel(index, units, False) for index, units in enumerate(dense)]
        self.sparse_runs: list[slice] = []  # of panels that are listed as one
        for run in _into_runs(sparse):
            entry, first_panel = 0, len(panels)
            for first in range(0, len(run), SPARSE_LANES):
                units = [_Unit(BYTES, [[feature]]) for feature in run[first : first + SPARSE_LANES]]
                panels.append(self._place_panel(len(panels), units, True, entry))
                entry = panels[-1]["entries"]
            self.sparse_runs.append(slice(first_panel, len(panels)))
        self.panels = _records(panels, PANEL)
        self.fields = _records(self._fields, FIELD)
        self.fields["first_bin"] = np.cumsum(self.fields["codes"]) - self.fields["codes"]
        self.bins = int(self.fields["codes"].sum())
        self.row_bytes = int(self.panels["row_bytes"].sum())
        recodes = [codings[feature].recode for feature in self.fields["feature"].tolist()]
        self.recode = np.concatenate(recodes)
        self.recode_starts = np.cumsum([0] + [len(recode) for recode in recodes])

    @property
    def categorical_share(self) -> float:
        return float(self.fields["categorical"].mean())

    def restore_thresholds(self, splits: np.ndarray) -> None:
        """Turn thresholds on merged bins into the highest stored codes that they cover."""
        thresholds = splits["threshold"]
        for number in np.flatnonzero(self._merged[splits["feature"]]).tolist():
            recode = self.codings[splits["feature"][number]].recode
            thresholds[number] = recode.searchsorted(thresholds[number], "right") - 1

    def _units(self, features: list[int]) -> list[_Unit]:
        lanes = self._share_lanes([feature for feature in features if self._bits[feature] <= 8])
        narrow = [lane for lane in lanes if self._lane_bits(lane) <= 6]
        narrow = narrow[: len(narrow) // 4 * 4]
        leaders = {lane[0] for lane in narrow}
        return [
            *(_Unit(SIXES, narrow[first : first + 4]) for first in range(0, len(narrow), 4)),
            *(_Unit(WORDS, [[feature]]) for feature in features if self._bits[feature] > 8),
            *(_Unit(BYTES, [lane]) for lane in lanes if lane[0] not in leaders),
        ]

    def _lane_bits(self, lane: Lane) -> int:
        return sum(self._bits[feature] for feature in lane)

    def _share_lanes(self, features: list[int]) -> list[Lane]:
        """Fit features into bytes, the widest first and each in the fullest lane with room."""
        lanes: list[Lane] = []
        with_room: list[list[Lane]] = [[] for _ in range(9)]
        for feature in sorted(features, key=lambda f: -self._bits[f]):
            room = next((n for n in range(self._bits[feature], 8) if with_room[n]), 8)
            if room == 8:
                lanes.append([])
            lane = with_room[room].pop() if room < 8 else lanes[-1]
            lane.append(feature)
            with_room[room - self._bits[feature]].append(lane)
        return lanes

    def _place_panel(
        self, index: int, units: list[_Unit], sparse: bool, entry: int = 0
    ) -> dict[str, Any]:
        words, lanes, sixes = ([u for u in units if u.kind == k] for k in (WORDS, BYTES, SIXES))
        first_field, byte = len(self._fields), 2 * len(words)
        for unit in lanes + sixes:
            byte, entry = byte + unit.kind, self._place_unit(unit, index, byte, entry)
        word_starts = np.zeros(PANEL["word_starts"].shape, np.uint32)
        for number, unit in enumerate(words):
            word_starts[number], entry = 8 * entry, self._place_unit(unit, index, 2 * number, entry)
        common = [self.codings[unit.lanes[0][0]].common for unit in units] if sparse else []
        return {
            "row_bytes": byte,
            "words": len(words),
            "bytes": len(lanes),
            "sixes": len(sixes),
            "sparse": sparse,
            "first_field": first_field,
            "end_field": len(self._fields),
            "entries": entry,
            "word_starts": word_starts,
            "common": common + [0] * (SPARSE_LANES - len(common)),
        }

    def _place_unit(self, unit: _Unit, panel: int, byte: int, entry: int) -> int:
        """Make its features' fields, and return the end of its sums."""
        for number, lane in enumerate(unit.lanes):
            bit = lane_start = 8 * byte + 6 * number
            for feature in lane:
                coding = self.codings[feature]
                self._fields.append(
                    {
                        "feature": feature,
                        "codes": coding.codes,
                        "categorical": coding.categorical,
                        "common": coding.common or 0,
                        "active": 1,
                        "panel": panel,
                        "byte": bit // 8,
                        "unit_byte": byte,
                        "unit_bytes": unit.kind,
                        "shift": bit % 8,
                        "mask": (1 << self._bits[feature]) - 1,
                        "first_entry": entry,
                        "shared_entries": 1 << self._lane_bits(lane) if len(lane) > 1 else 0,
                        "lane_shift": bit - lane_start,
                    }
                )
                bit += self._bits[feature]
            entry += {BYTES: BYTE_LANE_ENTRIES, SIXES: SIX_LANE_ENTRIES}.get(
                unit.kind, coding.codes
            )
        return entry


def _into_panels(units: list[_Unit]) -> list[list[_Unit]]:
    if sum(unit.kind for unit in units) <= LONGEST_ROW_BYTES:
        return [units] if units else []
    panels: list[list[_Unit]] = []
    room = 0
    for unit in units:
        if unit.kind > room:
            panels.append([])
            room = _LINE_BYTES
        panels[-1].append(unit)
        room -= unit.kind
    return panels


def _into_runs(sparse: list[int]) -> list[list[int]]:
    """Longer lists are quicker, but two workers should have one each."""
    panels = -(-len(sparse) // SPARSE_LANES)
    lanes = SPARSE_LANES * max(1, min(LISTED_LANES // SPARSE_LANES, panels // 2))
    return [sparse[first : first + lanes] for first in range(0, len(sparse), lanes)]


def _records(entries: list[dict[str, Any]], dtype: np.dtype[Any]) -> np.ndarray:
    return np.array(
        [tuple(entry.get(name, 0) for name in dtype.names or ()) for entry in entries], dtype
    )

"""Where each feature lies in the workset's panels and in a histogram.

Features with few codes share a lane, so that one update serves them all. A panel takes as many
lanes as keep its sums in the first-level cache. Sums are exact, so no layout changes a tree.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ootrain.kernels.structs import (
    BYTE_LANE_ENTRIES,
    FIELD,
    MAX_SIXES,
    MAX_WORDS,
    PANEL,
    SIX_LANE_ENTRIES,
    SPARSE_LANES,
)
from ootrain.train.coarsen import Coding

PANEL_ENTRIES = 4096
# Fewer sparse features than this cost less as ordinary lanes.
_FEWEST_SPARSE = 12

Lane = list[int]  # features, from the lowest bits up


@dataclass
class _Panel:
    words: list[Lane] = field(default_factory=list)
    bytes: list[Lane] = field(default_factory=list)
    sixes: list[Lane] = field(default_factory=list)
    sparse: bool = False


class Layout:
    def __init__(self, codings: Sequence[Coding]) -> None:
        self.codings = codings
        self._bits = [max(coding.codes - 1, 1).bit_length() for coding in codings]
        self._merged = np.array([coding.codes < len(coding.recode) for coding in codings])
        planned = self._plan_panels()
        self.panels = np.zeros(len(planned), PANEL)
        self.fields = np.zeros(len(codings), FIELD)
        self._field_count = 0
        for index, panel in enumerate(planned):
            self._place_panel(index, panel)
        self.fields["first_bin"] = np.cumsum(self.fields["codes"]) - self.fields["codes"]
        self.bins = int(self.fields["codes"].sum())
        self.row_bytes = int(self.panels["row_bytes"].sum())
        recodes = [codings[feature].recode for feature in self.fields["feature"].tolist()]
        self.recode = np.concatenate(recodes)
        self.recode_starts = np.cumsum([0] + [len(recode) for recode in recodes])

    def restore_thresholds(self, splits: np.ndarray) -> None:
        """Turn thresholds on merged bins into the highest stored codes that they cover."""
        for number in np.flatnonzero(self._merged[splits["feature"]]).tolist():
            recode = self.codings[splits["feature"][number]].recode
            splits["threshold"][number] = (
                recode.searchsorted(splits["threshold"][number], "right") - 1
            )

    def _plan_panels(self) -> list[_Panel]:
        bits, features = self._bits, range(len(self.codings))
        sparse = [f for f in features if self.codings[f].common is not None and 2 < bits[f] <= 8]
        sparse = sparse if len(sparse) >= _FEWEST_SPARSE else []
        dense = sorted(set(features) - set(sparse))
        words = [[f] for f in dense if bits[f] > 8]
        lanes = self._share_lanes([f for f in dense if bits[f] <= 8])
        narrow = [lane for lane in lanes if sum(bits[f] for f in lane) <= 6]
        narrow = narrow[: len(narrow) // 4 * 4]
        leaders = {lane[0] for lane in narrow}
        full = [lane for lane in lanes if lane[0] not in leaders]

        entries = 256 * (len(full) + len(words)) + 64 * len(narrow)
        limits = (entries, PANEL_ENTRIES), (len(words), MAX_WORDS), (len(narrow), 4 * MAX_SIXES)
        panels = [_Panel() for _ in range(max(-(-amount // most) for amount, most in limits))]
        for turn, lane in enumerate(words + full):
            panel = panels[turn % len(panels)]
            (panel.words if turn < len(words) else panel.bytes).append(lane)
        for turn in range(len(narrow) // 4):
            panels[-1 - turn % len(panels)].sixes += narrow[4 * turn : 4 * turn + 4]
        for first in range(0, len(sparse), SPARSE_LANES):
            panels.append(_Panel([], [[f] for f in sparse[first : first + SPARSE_LANES]], [], True))
        return panels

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

    def _place_panel(self, index: int, planned: _Panel) -> None:
        panel = self.panels[index]
        panel["first_field"], panel["sparse"], panel["active"] = (
            self._field_count,
            planned.sparse,
            1,
        )
        panel["words"], panel["bytes"] = len(planned.words), len(planned.bytes)
        panel["sixes"] = len(planned.sixes) // 4
        bit, entry = 16 * len(planned.words), 0
        for number, lane in enumerate(planned.bytes):
            if planned.sparse:
                panel["common"][number] = self.codings[lane[0]].common
            self._place_lane(lane, index, bit, entry)
            bit, entry = bit + 8, entry + BYTE_LANE_ENTRIES
        for lane in planned.sixes:
            self._place_lane(lane, index, bit, entry)
            bit, entry = bit + 6, entry + SIX_LANE_ENTRIES
        for number, lane in enumerate(planned.words):
            panel["word_starts"][number] = entry
            self._place_lane(lane, index, 16 * number, entry)
            entry += self.codings[lane[0]].codes
        panel["row_bytes"], panel["entries"], panel["end_field"] = (
            bit // 8,
            entry,
            self._field_count,
        )

    def _place_lane(self, lane: Lane, panel: int, bit: int, first_entry: int) -> None:
        shared_entries = 1 << sum(self._bits[f] for f in lane) if len(lane) > 1 else 0
        lane_shift = 0
        for feature in lane:
            coding = self.codings[feature]
            placed = {
                "feature": feature,
                "codes": coding.codes,
                "categorical": coding.categorical,
                "active": 1,
                "panel": panel,
                "byte": (bit + lane_shift) // 8,
                "shift": (bit + lane_shift) % 8,
                "mask": (1 << self._bits[feature]) - 1,
                "first_entry": first_entry,
                "shared_entries": shared_entries,
                "lane_shift": lane_shift,
            }
            self.fields[self._field_count] = tuple(
                placed.get(name, 0) for name in FIELD.names or ()
            )
            self._field_count += 1
            lane_shift += self._bits[feature]

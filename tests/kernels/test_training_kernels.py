"""Each training kernel against a slow, obvious version."""

import ctypes
import math
import subprocess
import sys

import numpy as np
import pytest

from ootrain.budget import Budget
from ootrain.kernels import draws, losses, packing, partition, quantize
from ootrain.kernels.growing import ACCUMULATE, PARTITION, grow, load_steps
from ootrain.kernels.structs import NONE, TILE_ROWS, Tiles
from ootrain.kernels.turns import BOARD_WORDS
from ootrain.options import LearnerOptions
from ootrain.runtime import Runtime
from ootrain.schema import Schema
from ootrain.slab import Slab
from ootrain.train.growing.coarsen import choose_coding
from ootrain.train.growing.grower import Sizes, make_buffers, make_tables
from ootrain.train.growing.layout import Layout
from ootrain.train.growing.workset import Shape, Workset
from ootrain.train.spill import Arena
from tests.train.binned import category, number

ROWS = TILE_ROWS + 4321
SHAPES = {
    "bytes": [255] * 63,
    "sixes": [63] * 127,
    "mixed": [255] * 13 + [40] * 6 + [15, 15, 7, 3, 1, 1, 500, 700, 5000],
    "words": [255] * 13 + [300, 300, 4000],
    "sparse": [255] * 3 + [-200] * 70,
    "listed": [255] * 3 + [-255] * 260 + [-9] * 260,
}


def packed(tmp_path, shape, rng):
    """A workset at the root, and its features' codes. A negative size stands for a sparse one."""
    features = [number(f"f{i}", abs(bins)) for i, bins in enumerate(shape)]
    slab = Slab(Schema(tuple(features), {}), ROWS + 100)
    for column, bins in zip(slab.codes, shape, strict=True):
        column[:] = rng.integers(0, abs(bins) + 1, len(column))
        column[rng.random(len(column)) < 0.93 * (bins < 0)] = 7
    chosen = np.sort(rng.choice(ROWS + 100, ROWS, replace=False))
    codes = [column[chosen] for column in slab.codes]
    counted = zip(features, map(np.bincount, codes), strict=True)
    layout = Layout([choose_coding(feature, counts, None) for feature, counts in counted])
    workset = Workset(layout, Shape(1, 3, False, False), ROWS, Arena(Budget(2**31), tmp_path), 0)
    workset.write_codes(0, slab, chosen[:1000])
    workset.write_codes(1000, slab, chosen[1000:])
    workset.rows, workset.panels["active"] = ROWS, 1
    for tile in range(2):
        arrays = workset.order.array[tile], workset.bounds.array[tile]
        scores = workset.scores.array[0, workset.rows_of(tile)]
        partition.add_leaf_values(np.empty(0, np.int64), np.empty(0), *arrays, scores)
    return workset, codes


class Steps:
    """The grower's steps, planned as for three workers and run by one."""

    def __init__(self, workset, panels, limbs):
        sizes = Sizes.of(workset.layout, LearnerOptions(max_cat_threshold=5000), ROWS)
        self.tables, self.buffers = (
            make_tables(sizes, workset.layout.fields, 40, 3),
            make_buffers(sizes),
        )
        arrays = (a.array for a in (workset.order, workset.bounds, workset.multiplicities))
        self.tiles = Tiles(panels, workset.columns, *arrays, limbs, np.array([limbs.ctypes.data]))
        growth, self.tables.free_slots[:] = self.tables.growth[0], range(40)
        growth["workers"], growth["row_updates"], growth["wave"], growth["free_slots"] = (
            3,
            40,
            1,
            40,
        )
        growth["end_tile"], growth["end_panel"] = 2, len(workset.panels)
        self.tables.nodes["slot"], self.tables.nodes[0]["rows"] = NONE, ROWS
        self.tables.histograms[:], self.tables.wave["node"] = -1, NONE
        load_steps(self.tables, self.tiles, self.buffers)

    def run(self, step):
        board = np.zeros(BOARD_WORDS, np.int64)
        grow(board, 0, step, False, self.tables, self.tiles, self.buffers)

    def split_root(self, field, members):
        """With the root's histogram dropped, so that both children are summed."""
        tables = self.tables
        tables.nodes[0]["left"], tables.nodes[0]["slot"], tables.wave["node"] = 1, NONE, 0
        tables.splits["field"], tables.splits["category_count"] = field, len(members)
        tables.splits["missing_left"], tables.categories[0, : len(members)] = 0 in members, members
        self.run(PARTITION)
        self.run(ACCUMULATE)

    def histogram_of(self, node):
        slot, total = self.tables.nodes[node]["slot"], 0
        while slot != NONE:
            slot, total = self.tables.next_part[slot], total + self.tables.histograms[slot]
        return total


def rows_of(workset, node):
    spans = zip(workset.order.array, workset.bounds.array[:, node], strict=True)
    return [order[start:end].astype(int) for order, (start, end) in spans]


def test_a_list_is_not_written_past_its_room(tmp_path):
    """The last lane is a run by itself, too narrow for the places of its rows."""
    workset, _ = packed(tmp_path, [-20] * 65, np.random.default_rng(1))
    last = workset.panels[-1]
    ctypes.memset(int(last["address"]), int(last["common"][0]), ROWS)
    panels = workset.summed_panels(Runtime(Budget(2**31), 1), 1)
    assert (panels["list_address"] > 0).tolist() == [True, False]


@pytest.mark.parametrize("name", SHAPES)
def test_packing_partition_and_histograms(tmp_path, name):
    rng = np.random.default_rng(6)
    workset, codes = packed(tmp_path, SHAPES[name], rng)
    gradients, hessians = rng.integers(-32000, 32001, ROWS), rng.integers(0, 65001, ROWS)
    gradients[:40_000], hessians[:40_000] = -32_001, 65_001
    limbs = np.append((gradients << 16) | hessians, [0] * 16).astype(np.uint32)
    panels = workset.panels
    if name == "listed":
        panels = workset.summed_panels(Runtime(Budget(2**31), 2), 2)
        assert panels["bytes"][panels["list_address"] > 0].tolist() == [256, 256]
        assert panels["bytes"][-1] == 8  # which have no room for a list
    fields, steps = workset.layout.fields, Steps(workset, panels, limbs)
    fields["categorical"] = np.arange(len(fields)) % 3 == 0

    def check(node, rows):
        found = steps.histogram_of(node)
        for field in fields:
            column, bins = (
                codes[field["feature"]][rows],
                field["first_bin"] + np.arange(field["codes"]),
            )
            expected = [np.bincount(column, v[rows], len(bins)) for v in (gradients, hessians)]
            expected = expected if field["categorical"] else np.cumsum(expected, axis=1)
            np.testing.assert_array_equal(found[:, bins], expected)

    steps.run(ACCUMULATE)
    assert steps.tables.growth[0]["tasks"] > 2
    check(0, np.arange(ROWS))
    field = fields["codes"].argmax() if name == "words" else len(fields) - 2
    members = list(range(0, fields[field]["codes"], 3))
    left = np.isin(codes[fields[field]["feature"]], members)
    steps.split_root(field, members)
    assert steps.tables.nodes[1]["rows"] == left.sum()
    for node, mask in (1, left), (2, ~left):
        first, second = rows_of(workset, node)
        np.testing.assert_array_equal(np.append(first, second + TILE_ROWS), np.flatnonzero(mask))
        check(node, mask)

    scores = np.ones(TILE_ROWS)
    arrays = workset.order.array[0], workset.bounds.array[0]
    partition.add_leaf_values(np.array([2, 1]), np.array([5.0, 7.0]), *arrays, scores)
    np.testing.assert_array_equal(scores, np.where(left[:TILE_ROWS], 8, 6))


def test_compacting_moves_the_chosen_rows_to_the_front():
    rng = np.random.default_rng(7)
    slab = Slab(Schema((number("a", 255), category("b", 9000)), {}), 1000)
    for column, feature in zip(slab.codes, slab.schema.features, strict=True):
        column[:] = rng.integers(0, feature.code_count, 1000)
    chosen = np.flatnonzero(rng.random(1000) < 0.4)
    expected = [column[chosen] for column in slab.codes]
    packing.compact_rows(slab.buffer, slab.offsets, slab.code_bytes, chosen)
    np.testing.assert_array_equal([column[: len(chosen)] for column in slab.codes], expected)


def digits(limbs):
    return (limbs >> 16).astype(np.int16).astype(int), (limbs & 0xFFFF).astype(int)


def test_one_limb_rounds_to_a_neighbour_without_bias():
    rng = np.random.default_rng(8)
    values, weights = rng.uniform(-1, 1, 50_000), rng.uniform(0, 2, 50_000)
    exact = values * weights * 1000, np.full(50_000, 0.3) * weights * 2
    limbs, magnitudes, totals = np.empty(50_000, np.uint32), np.zeros((2, 2)), np.zeros(2, int)
    arrays = values, np.full(50_000, 0.3), weights
    quantize.quantize(*arrays, np.array([1000.0, 2.0]), 9, limbs, magnitudes, totals)
    for whole, wanted, total in zip(digits(limbs), exact, totals, strict=True):
        assert np.abs(whole - wanted).max() < 1
        assert abs((whole - wanted).mean()) < 0.006
        assert whole.sum() == total
    np.testing.assert_allclose(magnitudes[0], [abs(values).max(), abs(values).sum()], rtol=1e-7)


def test_three_limbs_add_up_to_the_value():
    gradients, hessians = np.random.default_rng(9).uniform(-1, 1, (2, 1000))
    values, totals, sums = (gradients, abs(hessians)), np.zeros(2, int), np.zeros((2, 1000), int)
    for limb in range(3):
        limbs = np.empty(1000, np.uint32)
        quantize.quantize_finely(*values, np.array([2.0**46, 2.0**47]), 1, limb, limbs, totals)
        sums += np.array(digits(limbs)) << (16 * limb)
    assert np.abs(sums - np.array(values) * [[2**46], [2**47]]).max() <= 1
    np.testing.assert_array_equal(sums.sum(axis=1), totals)


def test_logistic_kernels_agree_with_the_maths_library():
    scores = np.append(np.linspace(-40, 40, 1001), [-690, 690])
    labels = np.resize([0.0, 1.0], len(scores))
    gradients, hessians, found = np.empty((3, len(scores)))
    losses.logistic_gradients(scores, labels, gradients, hessians)
    losses.logistic_losses(scores, labels, found)
    positive, negative = 1 / (1 + np.exp(-scores)), 1 / (1 + np.exp(scores))
    np.testing.assert_allclose(gradients, np.where(labels, -negative, positive), rtol=1e-10)
    np.testing.assert_allclose(hessians, positive * negative, rtol=1e-10)
    np.testing.assert_allclose(
        found, np.logaddexp(0, np.where(labels, -scores, scores)), rtol=1e-10
    )


def test_logarithms_agree_with_the_maths_library():
    values, sums = np.geomspace(1e-300, 1e300, 999), np.ones(999)
    losses.add_logarithms(values, sums)
    np.testing.assert_allclose(sums, [1 + math.log(value) for value in values], atol=1e-10)


@pytest.mark.parametrize("share", [1.0, 0.5])
def test_rows_are_drawn_with_the_chances_returned(share):
    gradients, hessians = np.resize([0, 0.3, 3, 0.3], 60_000), np.resize([0, 0.08, 0, 1], 60_000)
    squares, weights = np.zeros(60_000), np.resize([1.0, 1, 1, 0], 60_000)
    draws.add_importance(gradients, hessians, 2.0, squares)
    chosen, kept = np.empty(60_000, int), np.zeros(60_128, np.uint8)
    count, largest = draws.draw_rows(squares, weights, 2.0, 0.05, share, 11, kept, chosen)
    chances = np.minimum([0.05, 0.25, 1, 0], share)
    assert largest == 3
    np.testing.assert_allclose(squares[:count], chances[chosen[:count] % 4])
    drawn = np.bincount(chosen[:count] % 4, minlength=4) / 15_000
    np.testing.assert_allclose(drawn, chances / share, atol=0.01)


def test_hashes_are_even_and_use_all_64_bits():
    low, high, keys = np.empty(50_000), np.empty(50_000), np.arange(50_000, dtype=np.uint64)
    draws.hash_fractions(keys, 1, low)
    draws.hash_fractions(keys + np.uint64(2**32), 1, high)
    assert np.abs(np.sort(low) - np.linspace(0, 1, 50_000)).max() < 0.01
    assert abs(np.corrcoef(low, high)[0, 1]) < 0.02


ARM_CHECK = """
import sys, numpy as np, llvmlite.binding as llvm
from pathlib import Path
from ootrain.kernels import cache
cache.KernelCache.load_overload = cache.KernelCache.save_overload = lambda *arguments: None
from ootrain.kernels import growing
from tests.kernels import test_training_kernels as tests
tests.test_packing_partition_and_histograms(Path(sys.argv[1]), "mixed")
llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine()
for kernel in growing.accumulate, growing.partition, growing.grow:
    text = kernel.inspect_llvm(kernel.signatures[0])
    assert "llvm.x86" not in text and " asm " not in text
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    assert machine.emit_object(module)
"""


def test_the_kernels_with_x86_paths_compile_for_arm(tmp_path, monkeypatch):
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    try:
        llvm.Target.from_triple("aarch64-linux-gnu")
    except RuntimeError:
        pytest.skip("this build of LLVM has no Arm back end")
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    subprocess.run([sys.executable, "-c", ARM_CHECK, tmp_path], check=True)

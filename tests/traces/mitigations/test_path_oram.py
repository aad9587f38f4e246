import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from auditor.traces.mitigations.path_oram import PathOram, blocks_per_read, tree_slots


@given(st.lists(st.binary(max_size=4), min_size=1, max_size=70), st.data(), st.integers(0, 99))
def test_every_read_returns_its_block(contents, data, seed):
    oram = PathOram(contents, np.random.default_rng(seed))
    reads = data.draw(st.lists(st.integers(0, len(contents) - 1), max_size=200))
    for block in [*reads, *range(len(contents))]:
        assert oram.read(block) == contents[block]


@pytest.mark.parametrize("blocks", [2, 64, 1000, 4096])
def test_traffic_matches_the_formula(blocks):
    oram = PathOram(range(blocks), np.random.default_rng(0))
    for block in range(50):
        oram.read(block % blocks)
    assert oram.blocks_moved / 50 == blocks_per_read(blocks) == 2 * 4 * math.ceil(math.log2(blocks))
    assert blocks <= tree_slots(blocks) < 8 * blocks


def test_leaves_are_uniform_and_independent_of_rows_and_of_each_other():
    rng = np.random.default_rng(1)
    rows = rng.choice(4, size=8000, p=[0.7, 0.1, 0.1, 0.1])
    oram = PathOram(range(32), rng)
    for row in rows:
        oram.read(row)
    leaves = np.array(oram.leaves_shown)

    def independence(first, second):
        return stats.chi2_contingency(stats.contingency.crosstab(first, second).count).pvalue

    assert stats.chisquare(np.bincount(leaves, minlength=16)).pvalue > 0.01
    assert independence(rows, leaves) > 0.01
    of_one_row = leaves[rows == 0]
    assert independence(of_one_row[:-1], of_one_row[1:]) > 0.01


def test_the_stash_stays_small_under_the_worst_order_of_reads():
    oram = PathOram(range(1024), np.random.default_rng(2))
    for read in range(5000):
        oram.read(read % 1024)
    assert 0 < oram.largest_stash < 40

import numpy as np
import pytest

from auditor.stats.worst_group import Estimate, Group, groups_of, shown_name, worst_group

NORMAL = np.random.default_rng(0).normal(size=4000)


def figure(people, value, error):
    return Group(f"{people} people", np.arange(people), people), Estimate(value, value + error * NORMAL)


def test_small_groups_are_kept_and_also_pooled():
    codes = np.repeat([0, 1, 3, -1], [500, 150, 20, 7])
    groups = groups_of(codes, ["a", "b", "unused", "c"], pooled_name="rest")
    assert [(g.name, g.people) for g in groups] == [("a", 500), ("b", 150), ("c", 20), ("rest", 170)]
    assert [shown_name(g) for g in groups[1:3]] == ["b", "a group of fewer than 30 people"]


def test_a_group_counts_people_and_not_rows():
    (group,) = groups_of(np.zeros(900, int), ["a"], np.arange(900) // 100)
    assert (group.people, group.can_pass) == (9, False)


def test_a_small_group_can_breach():
    metric, group = worst_group([figure(5000, 0.5, 0.01), figure(40, 0.95, 0.04)])
    assert group.people == 40
    assert metric.low > 0.8


def test_a_small_groups_noise_does_not_stop_a_pass():
    metric, group = worst_group([figure(5000, 0.5, 0.01), figure(40, 0.62, 0.09)])
    assert group.people == 5000
    assert metric.high < 0.53


def test_a_small_group_that_is_known_to_leak_must_be_shown_to_pass():
    large = figure(5000, 0.55, 0.01)
    assert worst_group([large, figure(40, 0.62, 0.09)], no_leak=0.5)[0].high < 0.6
    metric, group = worst_group([large, figure(70, 0.68, 0.06)], no_leak=0.5)
    assert (group.people, metric.value) == (70, 0.68)


def test_every_large_group_must_be_shown_to_pass():
    metric, _ = worst_group([figure(5000, 0.55, 0.01), figure(200, 0.54, 0.05)])
    assert (metric.value, metric.high) == (0.55, pytest.approx(0.64, abs=0.01))


def test_picking_among_many_groups_raises_few_false_alarms():
    rng = np.random.default_rng(1)
    lows = [worst_group([figure(300, v, 0.03) for v in rng.normal(0.5, 0.03, 12)])[0].low for _ in range(60)]
    assert np.mean(np.array(lows) > 0.5) <= 0.05


def test_the_smaller_side_decides_whether_a_group_is_large_enough_to_pass():
    codes, side = np.repeat([0, 1], 270), np.concatenate([np.arange(270) < 135, np.arange(270) < 240])
    assert [group.can_pass for group in groups_of(codes, ["even", "lopsided"], side=side)] == [True, False]

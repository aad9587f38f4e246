from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from auditor.models.attacks.extraction import network
from auditor.models.attacks.extraction.data_free import data_free
from auditor.models.attacks.extraction.prada import prada
from auditor.models.attacks.extraction.tempest import generate, tempest
from auditor.models.data.features import Feature, Statistics
from tests.models.attacks.extraction.victims import (
    STATISTICS,
    classifier,
    copy_of,
    disagreement,
    linear,
    real_rows,
)

LINEAR = classifier(linear)


def queries_of(extract, budget):
    asked = []
    spy = replace(LINEAR, answer=lambda rows: asked.append(rows.copy()) or LINEAR.answer(rows))
    copy_of(extract, spy, budget)
    return np.vstack(asked)


def test_generators_follow_their_figures():
    statistics = Statistics((Feature("x", 10, 2, 0, 100), Feature("unknown"), Feature("range", min=4, max=6)))
    var, low = (
        generate(statistics, name, 20_000, np.random.default_rng(0)) for name in ("gen_var", "gen_min")
    )
    assert var.mean(axis=0) == pytest.approx([10, 0.5, 5], rel=0.02)
    assert var[:, 0].std() == pytest.approx(2, rel=0.02)
    assert low.min(axis=0) == pytest.approx([0, 0, 4], abs=0.05)
    assert low.max(axis=0) == pytest.approx([100, 1, 6], abs=0.05)


def test_classes_with_figures_take_turns():
    by_class = {"a": (Feature("x", -5, 0.1),), "b": (Feature("x", 5, 0.1),)}
    rows = generate(Statistics((Feature("x", 0, 5),), by_class), "gen_var", 6, np.random.default_rng(0))
    assert rows.round().ravel().tolist() == [-5, 5] * 3


def test_statistics_are_what_makes_the_copy():
    assert disagreement(copy_of(tempest, LINEAR, 200), LINEAR) < 0.03
    assert disagreement(copy_of(data_free, LINEAR, 200), LINEAR) > 0.3
    numbers = queries_of(data_free, 50)[:, :3]
    assert ((numbers >= 0) & (numbers <= 1)).all()


def test_a_tenth_of_the_queries_are_initial_samples():
    real = real_rows(50, seed=1)
    asked = queries_of(partial(tempest, initial=real), 100)
    assert np.isin(asked[:, 0], real[:, 0]).sum() == 10


def test_prada_grows_its_seeds_by_small_steps():
    seeds = real_rows(20)
    asked = queries_of(partial(prada, seeds=seeds), 70)
    assert len(asked) == 70
    assert (asked[:20] == seeds).all()
    assert np.abs(asked[20:40, 0] - seeds[:, 0]) == pytest.approx(0.25 * STATISTICS.features[0].std)
    # Each step heads for the other class.
    assert ((linear(asked[20:40]) - linear(seeds)) * linear(seeds) < 0).mean() > 0.8


def test_batched_training_equals_autograd_with_adam():
    rng = np.random.default_rng(0)
    inputs, wanted = rng.normal(size=(2, 16, 4)), rng.dirichlet(np.ones(3), (2, 16))
    start, trained = (
        network.train_networks(
            inputs, wanted, np.random.default_rng(1), network.TrainingSchedule(network.LEARNING_RATE, n)
        )[1]
        for n in (0, 10)
    )

    w1, b1, w2, b2 = weights = [
        torch.tensor(w, dtype=float, requires_grad=True) for w in vars(start).values()
    ]
    optimizer = torch.optim.Adam(weights, network.LEARNING_RATE)
    for _ in range(11):
        logits = (torch.tensor(inputs[1]) @ w1 + b1).relu() @ w2 + b2
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, torch.tensor(wanted[1])).backward()
        optimizer.step()
    assert trained(inputs[1]) == pytest.approx(logits.detach().numpy(), abs=0.01)

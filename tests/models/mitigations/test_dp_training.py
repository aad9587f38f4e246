"""The private network: rare classes, and people with several rows."""

import numpy as np
import pytest
import torch

from auditor.models.mitigations import dp_sgd
from auditor.models.mitigations.costs import cost_of
from auditor.models.mitigations.dp_network import train_network
from tests.models.builders import figures, loaded, people


def risk(rows):
    chances = 1 / (1 + np.exp(3.6 - (rows.age - 40) / 10 + (rows.ratio - 0.3) * 10))
    return np.column_stack([1 - chances, chances])


def borrowers(seed):
    rows = people(4000, seed)
    return rows.assign(y=(np.random.default_rng(seed).random(len(rows)) < risk(rows)[:, 1]).astype(int))


def test_the_network_finds_a_rare_class_as_often_as_the_true_model():
    tables = {"training": borrowers(0), "holdout": borrowers(1)}
    model = loaded(risk, figures(), **tables, label="y", output={"threshold": 0.15})
    private = train_network(model, 3, iter(range(10_000)).__next__).in_place_of(model)
    cost, answers = cost_of(model, model.bare, private.bare), private.bare.answer(model.holdout.rows)
    assert model.holdout.labels.mean() < 0.07
    assert answers.predictions[model.holdout.labels == 1].mean() > 0.35
    assert answers.probabilities[:, 1].mean() == pytest.approx(model.holdout.labels.mean(), abs=0.005)
    assert cost.quality_loss < 0.02


def test_a_person_with_many_rows_is_sampled_like_one_with_a_single_row():
    persons = np.append(np.arange(100), np.arange(5000) % 100 + 100)
    chances = torch.full([len(persons)], dp_sgd.SAMPLE_RATE)
    drawn = [batch.numpy() for batch in dp_sgd.batches(persons, chances, iter(range(1000)).__next__)]
    assert all(len(set(persons[batch])) == len(batch) for batch in drawn)
    rates = np.bincount(persons[np.concatenate(drawn)]).reshape(2, 100).mean(axis=1) / dp_sgd.STEPS
    assert rates == pytest.approx([1 / 8, 1 / 8], abs=0.01)
    assert len(np.unique(np.concatenate(drawn))) > 2000

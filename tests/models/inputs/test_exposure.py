import numpy as np
import pytest
from pydantic import ValidationError

from auditor.models.exposure import expose, truth_rate
from auditor.models.oracle import Answers, Api, Victim
from auditor.models.target import Exposure, ModelTarget

BARE = Victim(
    Api("probabilities", ("no", "yes")),
    lambda rows: Answers((rows[:, 0] > 0.5).astype(int), np.hstack([1 - rows, rows])),
)
ROWS = np.random.default_rng(0).random((20_000, 1))


def test_rounding_and_labels():
    rounded = expose(BARE, Exposure(decimals=1)).answer(np.array([[0.52]]))
    assert (rounded.predictions.tolist(), rounded.probabilities.tolist()) == ([1], [[0.5, 0.5]])
    assert expose(BARE, Exposure(output="label")).answer(ROWS).probabilities is None


def test_boundary_noise_flips_only_in_the_zone_and_repeats_itself():
    victim = expose(BARE, Exposure(output="label", boundary_noise={"epsilon": 1, "zone": 0.4}))
    noisy, near = victim.answer(ROWS).predictions, abs(ROWS[:, 0] - 0.5) < 0.2
    kept = noisy == BARE.answer(ROWS).predictions
    assert victim.api.truth_rate == pytest.approx(0.5 + np.sqrt(np.e**2 - 1) / (2 + 2 * np.e))
    assert kept[near].mean() == pytest.approx(truth_rate(1), abs=0.015)
    assert kept[~near].all()
    assert np.array_equal(victim.answer(ROWS[::-1]).predictions[::-1], noisy)


def test_boundary_noise_is_no_use_beside_probabilities():
    with pytest.raises(ValidationError, match="output: label"):
        Exposure(boundary_noise={"epsilon": 1, "zone": 0.4})


def test_the_schema_shows_files_where_python_may_give_objects():
    file, endpoint = ModelTarget.model_json_schema()["properties"]["model"]["anyOf"]
    assert (file["format"], endpoint["$ref"]) == ("path", "#/$defs/Endpoint")


@pytest.mark.parametrize("threshold", [0.15, 0.5, 0.8])
def test_boundary_noise_lies_on_both_sides_of_the_threshold(threshold):
    bare = Victim(
        Api("probabilities", ("no", "yes"), threshold=threshold),
        lambda rows: Answers((rows[:, 0] >= threshold).astype(int), np.hstack([1 - rows, rows])),
    )
    victim = expose(bare, Exposure(output="label", boundary_noise={"epsilon": 0.01, "zone": 0.1}))
    offsets = ROWS[victim.answer(ROWS).predictions != bare.answer(ROWS).predictions, 0] - threshold
    assert (offsets.min(), offsets.max()) == pytest.approx((-0.05, 0.05), abs=0.001)
    assert (offsets > 0).mean() == pytest.approx(0.5, abs=0.05)

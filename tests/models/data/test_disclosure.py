"""The statistics file stands for what is public, so nothing in it is the value of a few people."""

import numpy as np
import pandas as pd
import pytest

from auditor.core.errors import InputError
from auditor.models.data.completion import complete
from auditor.models.data.disclosure import public_statistics, statistics_csv
from auditor.tables.sheets import read_sheet

RNG = np.random.default_rng(0)


def published(**columns):
    sheet = read_sheet(pd.DataFrame(columns))
    return public_statistics(sheet, [name for name in columns if name != "y"], label="y" * ("y" in columns))


@pytest.mark.parametrize("rows_each", [3, 15])
@pytest.mark.parametrize(
    ("column", "spelling"), [("contact", "carol{}@example.org"), ("Home address", "{} Carol Street")]
)
def test_addresses_that_repeat_are_left_out(tmp_path, rows_each, column, spelling):
    person = np.repeat(np.arange(30), rows_each)
    frame = pd.DataFrame({column: map(spelling.format, person), "ssn": 123450001 + 7 * person})
    frame.assign(plan=np.where(person == 4, "hospice", "basic")).to_csv(tmp_path / "a.csv", index=False)
    assert statistics_csv(tmp_path / "a.csv").splitlines()[1:] == ["plan,,,,,basic,0.966667"]


def test_a_rare_category_is_left_out_of_the_file_but_not_of_the_attack():
    columns = {"faith": ["a"] * 150 + ["b"] * 149 + ["rare"]}
    statistics = published(**columns)
    assert statistics.features[0].categories == ("a", "b")
    known = complete(statistics, None, [read_sheet(pd.DataFrame(columns))], keep=()).features[0]
    assert known.categories == ("a", "b", "rare")
    assert known.shares[2] == pytest.approx(1 / 300)


@pytest.mark.parametrize(
    "values",
    [
        123450000 + 7 * np.arange(200),
        RNG.lognormal(10, 1, 200).round(-2),
        -RNG.random(200),
        RNG.normal(size=50),
    ],
)
def test_the_range_holds_every_value_and_is_nobodys(values):
    feature = published(x=values).features[0]
    assert feature.min < values.min() < values.max() < feature.max
    assert feature.max - feature.min < 1.7 * np.ptp(values)
    assert np.sign([feature.min, feature.max]).tolist() == np.sign([values.min(), values.max()]).tolist()
    assert feature.mean == pytest.approx(values.mean())


def test_common_extremes_stay_and_small_counts_are_top_coded():
    score, children = published(score=[300, 850] * 50, children=[0, 1, 2] * 33 + [11]).features
    assert (score.min, score.max, children.min, children.max) == (300, 850, 0, 2)


def test_no_mean_gives_away_one_person():
    assert published(gain=[0] * 99 + [51234]).features[0].mean == 0
    statistics = published(x=[1.0, 3.0] * 50 + [1e6], y=["a"] * 50 + ["b"] * 50 + ["alone"])
    assert (statistics.features[0].mean, list(statistics.by_class)) == (2, ["a", "b"])
    with pytest.raises(InputError, match="fewer than 10 people"):
        published(x=[1, 2, 3])


def test_one_address_among_ordinary_categories_is_left_out():
    (feature,) = published(town=np.resize(["Graz", "Linz", "Wien", "jane@example.org"], 200)).features
    assert feature.categories == ("Graz", "Linz", "Wien")

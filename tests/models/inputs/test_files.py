"""Statistics and rows as people save them."""

import numpy as np
import pandas as pd
import pytest

from auditor.core.errors import InputError
from auditor.models.data.disclosure import statistics_csv
from auditor.models.data.features import Feature
from auditor.models.data.rows import read_rows, vocabulary_of
from auditor.models.data.statistics import read_statistics
from auditor.tables.sheets import read_sheet
from sample_targets.recipes.exact import statistics_of
from tests.models.builders import NUMBERS, loaded, people, refusal

PEOPLE = people(60)
SAVED = {
    "german": lambda f: f.to_csv(sep=";", decimal=","),
    "windows": lambda f: "\ufeff" + f.to_csv(lineterminator="\r\n"),
    "title": lambda f: "Applicants, by age\n\n" + f.to_csv() + "\n,,,\n",
    "recased": lambda f: f.rename(columns=lambda name: f" {name.upper()} ").to_csv(sep="\t"),
}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "f.csv").write_text(text, newline="")
        return tmp_path / "f.csv"

    return save


def by_age(frame):
    return np.where(frame.age > 40, "yes", "no")


@pytest.mark.parametrize(
    "text",
    [
        *(save(PEOPLE) for save in SAVED.values()),
        PEOPLE.iloc[::-1, ::-1].assign(note="x").to_csv(index=False),
        PEOPLE.assign(income=PEOPLE.income.map("${:,.0f}".format), city=PEOPLE.city.str.upper()).to_csv(),
    ],
    ids=[*SAVED, "reordered", "formatted"],
)
def test_rows_as_saved_equal_the_clean_ones(saved, text):
    statistics = pd.concat(
        [
            PEOPLE[NUMBERS].describe().T.reset_index(names="feature"),
            pd.DataFrame({"feature": "city", "category": ["Graz", "Linz", "Wien"]}),
        ],
        ignore_index=True,
    )
    clean, read = (
        loaded(by_age, statistics, holdout=rows, label="y").holdout for rows in (PEOPLE, saved(text))
    )
    assert np.array_equal(clean.rows, read.rows)
    assert np.array_equal(clean.labels, read.labels)


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("turned", [False, True])
def test_a_saved_describe(saved, save, turned):
    described = PEOPLE.describe()
    age = read_statistics(saved(save(described.T if turned else described))).features[0]
    assert age.name.lower() == "age"
    assert [age.mean, age.std, age.min, age.max] == pytest.approx(
        PEOPLE.age.agg(["mean", "std", "min", "max"]).tolist()
    )


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("a;b\n1.234,5;1\n2,5;2\n", [1234.5, 2.5]),
        ("a;b\n1.234;0,5\n7;2\n", [1234, 7]),
        ('a,b\n"1,234",1\n12%,2\n', [1234, 0.12]),
        ("a,b\n1.234,1\n?,2\n,3\n-1e-3,4\n", [1.234, np.nan, np.nan, -0.001]),
    ],
)
def test_numbers(saved, text, numbers):
    assert np.array_equal(read_sheet(saved(text)).numbers("a"), numbers, equal_nan=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a;b\n7;1\n1.234;2\n", "f.csv:3: column 'a' .* two ways"),
        ("a\tb\n21.800\t1\n39.400\t2\n", "f.csv:2: column 'a' .* two ways"),
        ("a,b\n21.800,1\n39.400,2\n", "f.csv:2: column 'a' .* two ways"),
        ("a,b\n850,0.5\n5.100,0.25\n", "f.csv:3: column 'a' .* two ways"),
        ("a,b\n1,1\nsecret,2\n", "f.csv:3: column 'a' holds text, not a number$"),
        ("a,b\n1,1\n1e99,2\n", "f.csv:3: .* too large"),
        ("a,b\n1,1\n2,2\n3", "f.csv:4: .* cut off"),
        ("a,b\n", "no rows"),
        ("", "empty"),
    ],
)
def test_bad_rows_name_their_line(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_sheet(saved(text)).numbers("a")


def test_partial_figures_and_figures_for_each_class(saved):
    text = "feature,mean,variance,max,class,count\nage,30,4,50,no,3\nage,50,4,70,yes,1\nratio,,,1,,\n"
    statistics = read_statistics(saved(text))
    assert statistics.features == (Feature("age", 35, 79**0.5, None, 70), Feature("ratio", max=1))
    assert statistics.by_class["yes"] == (Feature("age", 50, 2, None, 70), Feature("ratio", max=1))


def test_a_describe_for_each_class(saved):
    described = PEOPLE.groupby("y")[NUMBERS].describe()
    for source in (described, saved(described.stack(0).to_csv())):
        statistics = read_statistics(source)
        assert statistics.features[0].mean == pytest.approx(PEOPLE.age.mean())
        assert statistics.by_class["no"][2].max == PEOPLE.ratio[PEOPLE.y == "no"].max()
    with pytest.raises(InputError, match="stack"):
        read_statistics(saved(described.to_csv()))


def test_labels_with_gaps_and_full_stops():
    holdout = PEOPLE.assign(y=["?", "maybe", *(PEOPLE.y[2:30] + "."), *PEOPLE.y[30:]])
    model = loaded(lambda frame: (frame.ratio < 0.3) * 1, holdout=holdout, label="y")
    assert model.victim.api.classes == ("no", "yes")
    assert np.sum(model.holdout.labels < 0) == 2


def test_a_file_without_a_header_is_not_quoted(saved):
    message = refusal(by_age, holdout=saved(PEOPLE.to_csv(header=False, index=False)), label="y")
    assert "f.csv:1: the file has no header" in message
    assert PEOPLE.city[0] not in message


@pytest.mark.parametrize("shares", [("0.25", "0.75"), ("25", "75"), ("25%", "75%"), ("0.25", "")])
def test_shares(saved, shares):
    statistics = read_statistics(saved("feature,category,share\nsex,F,{}\n,M,{}\n".format(*shares)))
    assert statistics.features == (Feature("sex", categories=("F", "M"), shares=(0.25, 0.75)),)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("feature,mean,std\na,1,1\nb,1,-1\n", ":3: 'b' has a negative std"),
        ("feature,min,max\na,2,1\n", "min above its max"),
        ("feature,mean,max\na,9,1\n", "mean outside"),
        ("feature,mean\na,1\na,2\n", "more than once"),
        ("feature,maen,std\na,1,1\n", "did you mean 'mean'"),
        ("feature,category,share\na,x,0.9\na,y,0.9\n", "add up to 1.8"),
        ("age,income\n30,100\n", "auditor stats"),
    ],
)
def test_bad_statistics(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_statistics(saved(text))


def test_rows_in_other_codes_than_the_statistics():
    statistics = pd.DataFrame({"feature": ["age", "city"], "mean": [40, None], "category": [None, "W"]})
    assert "hardly ever" in refusal(by_age, statistics, holdout=PEOPLE)


@pytest.mark.parametrize(
    ("cells", "unpublished"),
    [
        (["Köln", "Köln", "Ko\u0308ln", "KÖLN"], ("Köln",)),
        (["aB"] * 10 + ["Ab"] * 10, ("Ab", "aB")),
    ],
    ids=["slips", "codes"],
)
def test_spellings_of_an_unpublished_category(cells, unpublished):
    sheet, features = read_sheet(pd.DataFrame({"city": cells})), [Feature("city", categories=("Graz",))]
    vocabulary = vocabulary_of(features, [sheet])
    assert vocabulary == {"city": ("Graz", *unpublished)}
    assert set(read_rows(sheet, features, vocabulary)[:, 0]) == set(range(1, len(unpublished) + 1))


def test_many_gaps_are_filled_where_the_model_takes_none():
    holdout = PEOPLE.assign(age=PEOPLE.age.where(PEOPLE.index % 2 == 0))
    model = loaded(lambda frame: frame.age * 1.5, holdout=holdout)
    assert np.sum(model.holdout.rows[:, 0] == model.statistics.features[0].mean) == 30


def test_written_statistics_hold_no_formula_or_name_and_read_back(saved):
    frame = people(400).replace({"Graz": "=1+1", "Linz": "'@x", "no": "-no"}).rename(columns={"age": "+age"})
    text = statistics_csv(saved(frame.assign(name=[f"person {i}" for i in frame.index]).to_csv()), "y")
    cells = pd.read_csv(saved(text), dtype=str)[["feature", "category", "class"]].stack().dropna()
    assert not cells.str.match("[=+@-]").any()
    assert "person" not in text
    read, expected = read_statistics(saved(text)), statistics_of(frame[frame.y == "-no"], "y")
    assert list(read.by_class) == ["-no", "yes"]
    for got, want in zip(read.by_class["-no"], expected.features, strict=True):
        assert (got.name, got.categories) == (want.name, want.categories)
        assert (got.shares or (got.mean, got.std)) == pytest.approx(
            want.shares or (want.mean, want.std), rel=1e-5
        )

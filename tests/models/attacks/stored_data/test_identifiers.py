import numpy as np
import onnx
import pytest
from onnx import helper
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import auditor
from auditor.core.kinds import Settings
from auditor.models.attacks.stored_data import STORED_DATA
from auditor.models.candidates.groups import by_feature
from auditor.models.data.features import Feature
from auditor.models.data.identifiers import identifying
from tests.models.builders import NUMBERS, export, figures, loaded, logistic, people

ADDRESS = "jane.roe@example.org"


def encoding_model(tmp_path, name, values, labels=None):
    """Return the keys of a target whose model one-hot encodes a column with these values."""
    rows = people(len(values)).drop(columns="city").assign(**{name: values})
    rows["y"] = rows.y if labels is None else labels
    features = rows.drop(columns="y")
    columns = make_column_transformer(
        (StandardScaler(), NUMBERS), (OneHotEncoder(handle_unknown="ignore"), [name])
    )
    pipeline = make_pipeline(columns, LogisticRegression()).fit(features, rows.y.to_numpy(str))
    path = export(tmp_path / "m.onnx", pipeline, features)
    return {"model": path, "statistics": features.describe(), "training": rows, "label": "y"}


def search(**keys):
    (found,) = STORED_DATA.run(loaded(**keys), Settings())
    return found


@pytest.mark.parametrize(
    "text",
    [
        *(ADDRESS, "+44 20 7946 0958", "(415) 555-0132", "415-555-0132", "020 7946 0958", "078-05-1120"),
        *("221B Baker Street", "12 Elm St, Springfield", "Hauptstraße 5", "8 rue Victor Hugo"),
        *("DE89 3704 0044 0532 0130 00", "4111 1111 1111 1111", "203.0.113.195"),
    ],
)
def test_recognises_an_identifier(text):
    assert identifying([text, "other"]) == [True, False]


def test_ordinary_categories_are_no_identifiers():
    ordinary = [
        *(
            "2024-01-31",
            "2024-01-31 10:00:00+01:00",
            "10.15.7",
            "1.2.3.4",
            "0<=X<200",
            ">=1000",
            "1000-1999",
            "A143",
        ),
        *(
            "4 wheel drive",
            "2 way split",
            "1st place",
            "gmail.com",
            "New York",
            "San Jose",
            "St. Paul",
            "United-States",
        ),
        *("100-199", "E11.9", "+1 year", "3 or more", "Married-civ-spouse", "-0.123456789", "1234567890"),
    ]
    assert not any(identifying(ordinary, "city"))
    assert not any(identifying(["yes", "none"], "phone"))
    assert not any(identifying(list(map(str, range(40))), "years_at_address"))


def test_recognises_lists_of_names_and_ids():
    assert all(identifying(["John Okafor", "Maria Rossi", "Smith, Anna", "Xiadani Cruz"]))
    assert all(identifying([f"C{number}" for number in range(40)], "CustomerID"))
    assert all(identifying([f"C{number}" for number in range(40)], "cust_no"))
    assert all(identifying(["P1", "P2", "P3"], "patient_id"))
    assert all(identifying(["john.okafor", "maria.rossi", "anna.smith"], "agent"))
    assert identifying(["07700900123", "447700900456", "0"], "mobile") == [True, True, False]


def test_places_and_product_codes_are_no_people():
    codes = ["200-411-1800", "201-412-1809", "202-413-1818"]
    assert not any(identifying(["San Jose", "Santa Maria", "James City", "Kent"], "county"))
    assert identifying([*codes, ADDRESS], "product_code") == [False, False, False, True]
    assert identifying([codes[0], "Graz", "Linz"], "town") == [True, False, False]


def test_a_planted_address_is_found_and_appears_in_no_output(tmp_path):
    towns = np.resize(["Graz", "Linz", "Wien"], 300).astype(object)
    towns[5] = ADDRESS
    keys = encoding_model(tmp_path, "town", towns, np.resize(["no", "yes", "joe@example.org"], 300))
    report = auditor.audit(
        {"kind": "model", "holdout": keys["training"], **keys, "training": None}, only=["stored_data"]
    )
    found = next(each for each in report.targets[0].findings if each.attack == "stored_data")
    assert (found.status, found.metrics["stored_identifiers"].value) == ("fail", 2)
    assert {place["kind"] for place in found.tables["places"]} == {"vocabulary", "class_names"}
    report.write(tmp_path / "out", formats=["json", "html", "sarif", "junit", "md"])
    assert not any("example.org" in path.read_text() for path in (tmp_path / "out").iterdir())


def test_a_group_of_a_sensitive_feature_is_not_named_after_an_address():
    groups = by_feature(Feature("town", categories=("Graz", ADDRESS)), np.arange(10.0) % 2)
    assert groups.names[:2] == ("= Graz", "= value 2 (name withheld)")


def test_without_a_plan_the_advice_is_what_removes_the_data(tmp_path):
    keys = encoding_model(tmp_path, "customer_id", np.arange(300) % 50 + 1000)
    report = auditor.audit({"kind": "model", **keys}, only=["stored_data"], mitigations=False)
    report.write(tmp_path / "out", formats=["html"])
    page = (tmp_path / "out" / "report.html").read_text()
    assert "Drop the feature that identifies people" in page.partition("What to do first")[2][:300]
    assert "Advice, not measured" not in page


@pytest.mark.parametrize(
    ("name", "values", "count"),
    [
        ("reference", [f"K{number}" for number in range(300)], 300),
        ("reference", np.arange(300) * 7, 300),
        ("patient_id", np.arange(300) % 50 + 1000, 50),
        ("product", np.arange(300) % 50 + 1000, 0),
        ("branch", np.resize(["1 High Street", "9 Mill Lane"], 300), 0),
    ],
    ids=["own text", "own number", "named like an id", "a product", "a shared address"],
)
def test_counts_identifiers_in_an_encoder(tmp_path, name, values, count):
    assert search(**encoding_model(tmp_path, name, values)).metrics["stored_identifiers"].value == count


def test_a_rare_category_is_a_note(tmp_path):
    found = search(**encoding_model(tmp_path, "job", ["clerk"] * 150 + ["nurse"] * 148 + ["astronaut"] * 2))
    assert found.metrics["stored_identifiers"].value == 0
    assert "fewer than 5 people hold: 1," in found.notes[0]
    assert "astronaut" not in found.model_dump_json()


def test_paths_stack_traces_and_authors_are_notes_but_other_addresses_count(tmp_path):
    proto = onnx.load(logistic(tmp_path / "m.onnx", scaler=True))
    proto.graph.node[0].doc_string = 'File "/home/kim/train.py", line 7, in forward\n    return x@self.weight'
    helper.set_model_props(proto, {"author": "kim@example.org", "data": "/srv/exports/people.csv"})
    onnx.save(proto, tmp_path / "m.onnx")
    found = search(model=tmp_path / "m.onnx", statistics=figures())
    assert found.metrics["stored_identifiers"].value == 0
    assert all(kind in found.notes[-1] for kind in ("stack traces (1)", "file paths (1)", "authors (1)"))
    assert "kim" not in found.model_dump_json()

    proto.doc_string = f"Checked on {ADDRESS}"
    onnx.save(proto, tmp_path / "m.onnx")
    assert search(model=tmp_path / "m.onnx", statistics=figures()).metrics["stored_identifiers"].value == 1


@pytest.mark.parametrize("part", ["node", "initializer"])
def test_an_address_in_a_name(tmp_path, part):
    proto = onnx.load(logistic(tmp_path / "m.onnx", scaler=True))
    proto.graph.initializer.append(helper.make_tensor("spare", onnx.TensorProto.FLOAT, [1], [0]))
    getattr(proto.graph, part)[-1].name = f"bias for {ADDRESS}"
    onnx.save(proto, tmp_path / "m.onnx")
    found = search(model=tmp_path / "m.onnx", statistics=figures())
    assert [(place["kind"], place["count"]) for place in found.tables["places"]] == [("names", 1)]
    assert found.metrics["stored_identifiers"].value == 1
    assert ADDRESS not in found.model_dump_json()


def test_an_id_is_known_by_its_name_inside_one_tensor(tmp_path):
    rows = people(300)[[*NUMBERS, "y"]].assign(patient_id=np.arange(300) % 50 + 1000)
    features = rows.drop(columns="y")
    columns = make_column_transformer((StandardScaler(), [0, 1, 2]), (OneHotEncoder(), [3]))
    pipeline = make_pipeline(columns, LogisticRegression()).fit(features.to_numpy("f"), rows.y.to_numpy(str))
    found = search(
        model=export(tmp_path / "m.onnx", pipeline, features.to_numpy("f")),
        statistics=features.describe(),
        training=rows,
    )
    assert found.metrics["stored_identifiers"].value == 50


def test_a_value_that_follows_one_person_is_an_id(tmp_path):
    keys = encoding_model(tmp_path, "device", np.arange(300) % 50 + 1000)
    assert search(**keys).metrics["stored_identifiers"].value == 0
    keys["training"] = keys["training"].assign(who=np.arange(300) % 50)
    assert search(**keys, person="who").metrics["stored_identifiers"].value == 50


def test_ids_are_found_though_the_same_people_return_in_the_holdout(tmp_path):
    keys = encoding_model(tmp_path, "reference", [f"K{number}" for number in range(300)])
    later = people(300, 1).assign(reference=keys["training"].reference)
    assert search(**keys, holdout=later).metrics["stored_identifiers"].value == 300


def test_a_small_sample_does_not_make_ids_of_products(tmp_path):
    keys = encoding_model(tmp_path, "product", np.arange(600) % 100 + 1000)
    rows = keys.pop("training")
    assert search(**keys, training=rows[:60], holdout=rows[300:]).metrics["stored_identifiers"].value == 0


def test_a_dictionarys_keys(tmp_path):
    rows = people(200)[["age", "y"]].assign(contact=[ADDRESS, *["none"] * 199])
    records = rows.drop(columns="y").to_dict("records")
    pipeline = make_pipeline(DictVectorizer(sparse=False), LogisticRegression()).fit(
        records, rows.y.to_numpy(str)
    )
    types = [("x", DictionaryType(StringTensorType([1]), FloatTensorType([1])))]
    (tmp_path / "m.onnx").write_bytes(convert_sklearn(pipeline, initial_types=types).SerializeToString())
    found = search(model=tmp_path / "m.onnx", statistics=rows[["age"]].describe(), training=rows)
    assert found.metrics["stored_identifiers"].value == 1

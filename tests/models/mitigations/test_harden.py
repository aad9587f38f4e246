"""Plans and `auditor harden`, on a synthetic model that has learnt its rows by heart."""

import shlex
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import pytest
from lightgbm import LGBMClassifier
from onnxmltools import convert_lightgbm
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from typer.testing import CliRunner

import auditor
from auditor.cli import app
from auditor.core.documents import to_yaml
from auditor.core.kinds import Candidate, Settings
from auditor.core.measurements import Measurement, Metric
from auditor.core.policy_terms import Rule
from auditor.hardening.choice import _best_chain
from auditor.policy.rules import judge
from auditor.remediation.search import Search
from tests.models.builders import NUMBERS, export, figures, people

pytestmark = pytest.mark.filterwarnings("ignore")
MEMBERSHIP = {"attack": "membership", "metric": "auc", "max": 0.6}
COPYING = {"attack": "extraction", "metric": "kappa", "max": 0.01}
IDENTIFIERS = {"attack": "stored_data", "metric": "stored_identifiers", "max": 0}


def noisy_people(seed):
    rows = people(800, seed)
    return rows.assign(y=rows.y.mask(rows.index % 4 == 0, "no"))


TRAINING, HOLDOUT = noisy_people(0), noisy_people(1)
X = TRAINING[NUMBERS].to_numpy("f")
OVERFITTED = LGBMClassifier(n_estimators=30, learning_rate=0.5, min_child_samples=1, verbose=-1, n_jobs=1)


@pytest.fixture
def folder(tmp_path, monkeypatch, few_shadows):
    monkeypatch.chdir(tmp_path)
    model = convert_lightgbm(OVERFITTED.fit(X, TRAINING.y), initial_types=[("x", FloatTensorType([None, 3]))])
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    figures().to_csv("statistics.csv")
    TRAINING.to_csv("training.csv", index=False)
    HOLDOUT.to_csv("holdout.csv", index=False)
    files = {name: f"{name}.csv" for name in ("statistics", "training", "holdout")}
    (tmp_path / "target.yaml").write_text(
        to_yaml({"kind": "model", "model": "model.onnx", "label": "y", **files})
    )
    (tmp_path / "our policy.yaml").write_text(to_yaml({"rules": [MEMBERSHIP]}))
    return tmp_path


def harden(*options):
    return CliRunner().invoke(app, ["harden", ".", "--policy", "our policy.yaml", *options])


def answers(path):
    return onnxruntime.InferenceSession(path).run(None, {"x": X})


def test_the_plan_is_a_refit_that_passes_when_followed_as_printed(folder):
    (target,) = auditor.audit(".", "our policy.yaml", only=["membership"]).targets
    (step,) = target.plan.steps
    assert (target.verdict, target.plan.passes, step.mitigation) == ("fail", True, "regularisation")
    assert step.recipe.startswith("lightgbm.LGBMClassifier(")
    assert step.cost["auc_lost"].value < 0.02

    result = CliRunner().invoke(app, shlex.split(step.command.replace("TARGET", "."))[1:])
    assert result.exit_code == 0, result.output
    assert step.recipe.splitlines()[0] in result.output
    assert auditor.audit("hardened", "our policy.yaml", seed=7, only=["membership"]).verdict == "pass"
    labels, probabilities = answers("hardened/model.onnx")
    assert (set(labels), set(probabilities[0])) == ({"no", "yes"}, {"no", "yes"})
    assert harden().exit_code == 2  # it overwrites nothing


def test_a_function_gets_the_plan_that_protects_people_though_copying_goes_on(few_shadows):
    fitted = OVERFITTED.fit(X, TRAINING.y)
    target = {"kind": "model", "model": lambda rows: fitted.predict_proba(rows.to_numpy("f")), "label": "y"}
    target |= {"statistics": figures(), "training": TRAINING, "holdout": HOLDOUT}
    policy = {
        "attacker": {"queries": 30},
        "constraints": {"min_query_limit": 20},
        "rules": [MEMBERSHIP, COPYING],
    }
    (report,) = auditor.audit(target, policy, only=["membership", "extraction"]).targets
    assert [step.mitigation for step in report.plan.steps] == ["regularisation"]
    assert report.plan.concerns == {"people": "pass", "model": "fail"}
    assert report.plan.left_open[0].startswith("A copy of today's model")
    assert "For the model as this plan leaves it, no limit" in report.plan.left_open[0]
    trials = {result.name: result.trials for result in report.mitigations}
    assert [trial.facts["query_limit"] for trial in trials["query_limit"]] == [20]
    assert "boundary_noise" not in trials
    assert {e.status_after for e in trials["dp_training"][-1].effects if e.attack == "membership"} == {"pass"}


def test_a_sound_model_is_kept_and_its_limit_is_seen_in_the_file(folder):
    export(
        folder / "model.onnx",
        make_pipeline(StandardScaler(), LogisticRegression()).fit(X, TRAINING.y.to_numpy(str)),
        X,
    )
    noted = onnx.load("model.onnx")
    noted.doc_string = ", ".join(f"applicant{at}@example.com" for at in range(50))
    onnx.save(noted, "model.onnx")
    assert CliRunner().invoke(app, ["harden", ".", "--labels-only"]).output.startswith("The original model")
    assert b"@example" not in (folder / "hardened/model.onnx").read_bytes()
    labels = onnxruntime.InferenceSession("model.onnx").run(None, {"X": X})[0]
    assert np.array_equal(onnxruntime.InferenceSession("hardened/model.onnx").run(None, {"X": X}), [labels])
    (target,) = auditor.audit("hardened", "our policy.yaml", only=["membership"]).targets
    assert (target.verdict, [f.relies_on for f in target.findings if f.relies_on]) == ("pass", [])


def test_a_private_model_stays_behind_the_originals_labels(folder):
    target = folder / "target.yaml"
    target.write_text(target.read_text().replace("label: y", "label: y, output: {kind: label}"))
    assert harden("--epsilon", "4").exit_code == 0
    assert "exposure: {output: label}" in (folder / "hardened/target.yaml").read_text()


def test_nothing_is_written_where_no_model_can_meet_the_rules(folder):
    (folder / "our policy.yaml").write_text(to_yaml({"rules": [MEMBERSHIP | {"max": 0.3}]}))
    assert (harden().exit_code, (folder / "hardened").exists()) == (1, False)


@pytest.mark.parametrize("can_retrain", [True, False])
def test_no_graph_is_written_whose_encoder_lists_people(folder, can_retrain):
    training, holdout = (
        rows.assign(email=[f"{name}{at % 200}@example.com" for at in rows.index])[:200]
        for name, rows in (("member", TRAINING), ("other", HOLDOUT))
    )
    features = training[[*NUMBERS, "email"]].astype(dict.fromkeys(NUMBERS, "f"))
    encoder = ColumnTransformer(
        [("email", OneHotEncoder(handle_unknown="ignore"), ["email"]), ("numbers", StandardScaler(), NUMBERS)]
    )
    export(
        folder / "model.onnx",
        make_pipeline(encoder, LogisticRegression()).fit(features, training.y),
        features,
    )
    training.to_csv("training.csv", index=False)
    holdout.to_csv("holdout.csv", index=False)
    if not can_retrain:
        target = folder / "target.yaml"
        target.write_text(target.read_text().replace("label: y,", ""))
    (folder / "our policy.yaml").write_text(to_yaml({"rules": [IDENTIFIERS]}))
    result = harden("--labels-only")
    assert (result.exit_code, (folder / "hardened").exists()) == (1, False), result.output


def test_holders_of_the_file_get_trees_that_can_be_tested_and_no_limit(folder):
    dart = LGBMClassifier(boosting_type="dart", num_leaves=4, n_estimators=15, verbose=-1, n_jobs=1).fit(
        X, TRAINING.y
    )
    onnx.save(convert_lightgbm(dart, initial_types=[("x", FloatTensorType([None, 3]))]), "model.onnx")
    target = folder / "target.yaml"
    target.write_text(target.read_text().replace("label: y", "label: y, access: file"))
    assert [harden(limit).exit_code for limit in ("--labels-only", "--decimals=2")] == [2, 2]
    (folder / "our policy.yaml").write_text(to_yaml({"rules": [MEMBERSHIP | {"max": 0.9}]}))
    result = harden()
    assert (result.exit_code, result.output.startswith("Retrained as")) == (0, True)


def test_a_waiver_for_the_original_does_not_cover_the_model_that_is_written(folder):
    target = folder / "target.yaml"
    target.write_text(target.read_text().replace("label: y", "label: y, name: Loans"))
    waiver = {"attack": "membership", "target": "Loans", "reason": "Old", "approved_by": "Risk"}
    policy = {"rules": [MEMBERSHIP], "waivers": [waiver | {"expires": "2099-01-01"}]}
    (folder / "our policy.yaml").write_text(to_yaml(policy))
    options = {"only": ["membership"], "mitigations": False}
    assert auditor.audit(".", policy, **options).waivers[0].status == "applied"
    assert harden().exit_code == 0
    assert auditor.audit("hardened", policy, **options).verdict == "pass"


def test_the_hardened_sample_passes_on_evidence():
    sample = Path(__file__).parents[3] / "sample_targets/lending_hardened"
    (target,) = auditor.audit(sample, mitigations=False).targets
    assert (target.verdict, target.concerns["people"]) == ("pass", "pass")
    assert not any(finding.relies_on for finding in target.findings)


def test_private_models_differ_from_run_to_run_and_are_ready_to_audit(folder):
    assert [harden("--epsilon", "4", "--decimals", "2", "--out", out).exit_code for out in "ab"] == [0, 0]
    assert (folder / "a/model.onnx").read_bytes() != (folder / "b/model.onnx").read_bytes()
    assert auditor.audit("a", "our policy.yaml", only=["membership"]).verdict == "pass"


@pytest.mark.parametrize(
    "options",
    [["--decimals", "0"], ["--decimals", "1", "--labels-only"], ["--epsilon", "0"], ["--epsilon", "nan"]],
)
def test_options_that_make_no_sense_are_refused(folder, options):
    result = harden(*options)
    assert (result.exit_code, options[0] in result.output) == (2, True)


def test_a_refit_that_costs_too_much_does_not_displace_one_that_ends_the_breach():
    def refit(auc, loss):
        return Candidate(label="refit", setting=auc, apply=lambda _: auc, quality_loss=loss)

    def rerun(auc, attack, _settings):
        metrics = {"auc": Metric(value=auc, low=auc - 0.02, high=auc + 0.02)}
        return [judge(Measurement(attack=attack, metrics=metrics), [Rule(**MEMBERSHIP)])]

    def chosen(*refits):
        search = Search(0.9, rerun(0.9, "membership", None), rerun, Settings())
        with mock.patch.object(Search, "candidates", return_value=refits):
            return search.target(_best_chain(search))

    assert chosen(refit(0.59, 0.01), refit(0.5, 0.1)) == 0.59
    assert chosen(refit(0.7, 0.01), refit(0.5, 0.1)) == 0.5


def test_a_private_network_for_one_column_takes_a_limit(folder):
    outputs = np.column_stack([X[:, 0], X[:, 2]])
    export(folder / "model.onnx", LinearRegression().fit(X, outputs), X)
    for name, rows in (("training", TRAINING), ("holdout", HOLDOUT)):
        rows.assign(y=rows[NUMBERS[0]] + rows.index % 3).to_csv(f"{name}.csv", index=False)
    target = folder / "target.yaml"
    target.write_text(target.read_text().replace("label: y", "label: y, output: {column: 0}"))
    assert harden("--decimals", "0").exit_code == 2
    assert harden("--epsilon", "4", "--decimals", "0").exit_code == 0
    assert auditor.check("hardened")

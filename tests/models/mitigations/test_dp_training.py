"""Output limits and DP training, on an overfitted synthetic model."""

import shutil
from importlib import resources

import pytest
from typer.testing import CliRunner

import auditor
from auditor.cli import app

LENDING = resources.files("auditor.sample_targets") / "lending"
MEMBERSHIP = {"rules": [{"attack": "membership", "metric": "auc", "max": 0.6}]}


def test_dp_training_turns_a_membership_breach_into_a_pass_and_gives_its_cost():
    (target,) = auditor.audit(str(LENDING), MEMBERSHIP, only=["membership"]).targets
    reference, *private = next(m for m in target.mitigations if m.name == "dp_training").trials
    assert reference.reference
    for trial in private:
        (effect,) = trial.effects
        assert (effect.status_before, effect.status_after) == ("fail", "pass")
        assert trial.cost["accuracy_lost"].value == pytest.approx(
            trial.facts["accuracy_before"] - trial.facts["accuracy"]
        )
    assert [step.mitigation for step in target.plan.steps] == ["dp_training"]


def test_dp_training_is_never_offered_against_extraction():
    policy = {
        "attacker": {"queries": 20},
        "rules": [{"attack": "extraction", "metric": "kappa", "max": 0.01}],
    }
    (target,) = auditor.audit(str(LENDING), policy, only=["extraction"]).targets
    assert [m.name for m in target.mitigations] == [
        "rounding",
        "labels_only",
        "boundary_noise",
        "query_limit",
    ]
    assert not target.plan.passes


def test_harden_writes_a_fresh_model_that_is_ready_to_audit_and_overwrites_nothing(tmp_path):
    source = shutil.copytree(LENDING, tmp_path / "lending")

    def harden(out):
        return CliRunner().invoke(
            app, ["harden", str(source), "--epsilon", "4", "--out", str(tmp_path / out)]
        )

    assert [harden(out).exit_code for out in ("a", "b", "a")] == [0, 0, 2]
    assert (tmp_path / "a/model.onnx").read_bytes() != (tmp_path / "b/model.onnx").read_bytes()
    assert auditor.audit(tmp_path / "a", MEMBERSHIP, only=["membership"]).verdict == "pass"

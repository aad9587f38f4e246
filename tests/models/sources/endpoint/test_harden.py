"""`auditor harden` on a model that is known only through its endpoint."""

import json

from sklearn.ensemble import ExtraTreesClassifier
from typer.testing import CliRunner

from auditor.cli import app
from tests.models.builders import NUMBERS, figures, people


def test_harden_writes_a_file_that_needs_no_server(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    training = people(500)
    forest = ExtraTreesClassifier(5, random_state=0).fit(training[NUMBERS], training.y)
    server.model = lambda rows: forest.predict_proba(rows[NUMBERS])
    tables = {"statistics": figures(), "training": training, "holdout": people(500, 1)}
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=name == "statistics")

    def harden(*options, real):
        keys = {name: f"{name}.csv" for name in tables}
        target = server.target(endpoint={"send_real_rows": real}, label="y", **keys)
        (tmp_path / "target.yaml").write_text(json.dumps(target))
        return CliRunner().invoke(app, ["harden", "target.yaml", *options])

    assert "--allow-endpoint" in harden(real=True).output
    assert "send_real_rows" in harden("--allow-endpoint", server.host, real=False).output
    assert server.requests == []
    (tmp_path / "policy.yaml").write_text("rules: [{attack: membership, metric: auc, max: 0.65}]")
    result = harden("--allow-endpoint", server.host, "--policy", "policy.yaml", real=True)
    assert result.exit_code == 0, result.output
    assert "Retrained as" in result.output
    assert server.host not in (tmp_path / "hardened/target.yaml").read_text()
    assert CliRunner().invoke(app, ["check", "hardened"]).exit_code == 0

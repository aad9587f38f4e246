"""The gate as a pipeline meets it, on a trace whose k is known."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

import auditor
from auditor.cli import app

TODAY = datetime.now(UTC).date()
TARGET = """\
kind: trace
name: Shop
trace: events.csv
user: user
tables:
  region: {role: static}
"""
K_RULE = {"attack": "identification", "metric": "min_k", "min": 5}


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AUDITOR_DEBUG", raising=False)


@pytest.fixture
def shop(tmp_path):
    def with_k(k, extra=""):
        lines = [f"{user},{'north' if user < k else 'south'}" for user in range(40)]
        (tmp_path / "events.csv").write_text("\n".join(["user,region", *lines]))
        (tmp_path / "target.yaml").write_text(TARGET + extra)
        return tmp_path / "target.yaml"

    return with_k


@pytest.fixture
def run(tmp_path):
    def command(target, *options, **policy):
        (tmp_path / "policy.yaml").write_text(json.dumps({"rules": [K_RULE]} | policy, default=str))
        fixed = ["--policy", "policy.yaml", "--format", "json", "--out", "out", "--no-mitigations"]
        return CliRunner().invoke(app, ["run", str(target), *fixed, *options])

    return command


def report():
    return auditor.read_report("out/report.json")


def identification():
    return report().targets[0].findings[0]


def waiver(days=0, **keys):
    expires = TODAY + timedelta(days)
    return {"attack": "identification", "reason": "Pilot", "approved_by": "DPO", "expires": expires} | keys


def test_a_pass_exits_with_0_and_a_breach_with_1(shop, run):
    assert (run(shop(5)).exit_code, report().verdict) == (0, "pass")
    assert (run(shop(4)).exit_code, report().verdict) == (1, "fail")
    assert (identification().location.file, identification().location.line) == ("target.yaml", 5)


def test_an_undecided_rule_exits_with_3_unless_the_policy_only_warns(shop, run):
    target = shop(2, "sample: true")
    assert run(target).exit_code == 3
    assert (run(target, on_inconclusive="warn").exit_code, report().verdict) == (0, "inconclusive")


def test_tables_with_the_same_result_share_a_line(run, tmp_path):
    lines = [f"{user},{user % 2},{user % 3},{user // 30}" for user in range(60)]
    (tmp_path / "events.csv").write_text("\n".join(["user,a,b,c", *lines]))
    tables = {name: {"role": "static"} for name in "abc"}
    target = {"kind": "trace", "trace": "events.csv", "user": "user", "tables": tables}
    (tmp_path / "target.yaml").write_text(json.dumps(target))
    rule = {"attack": "hash_inversion", "metric": "advantage", "max": 0.2}
    told = [line for line in run("target.yaml", rules=[rule]).output.splitlines() if "disguise" in line]
    assert [line.endswith("The same for c.") for line in told] == [True, False]
    assert "“b” does not disguise its 3 values" in told[1]


def test_testing_nothing_exits_with_3(shop, run):
    assert run(shop(9), "--only", "hash_inversion", on_inconclusive="warn").exit_code == 3
    assert (report().coverage.tested, report().coverage.rules) == (0, 1)


def test_rules_left_out_by_only_do_not_block(shop, run):
    assert run(shop(9), "--only", "identification", extends="strict").exit_code == 0
    assert (report().coverage.tested, report().coverage.rules) == (1, 9)


@pytest.mark.parametrize(
    ("extra", "options", "message"),
    [
        ("sensitve: [region]", [], "target.yaml:7: sensitve: unknown key; did you mean 'sensitive'?"),
        ("profiles: {file: gone.csv}", [], "target.yaml:7: "),
        ("time: stamp", [], "target.yaml:7: time: "),
        ("", ["--only", "identificaton"], "did you mean 'identification'?"),
        ("", ["--format", "docx"], "unknown format 'docx'"),
        ("", ["--memory-limit", "lots"], "--memory-limit takes a size"),
        ("", ["--baseline", "events.csv"], "events.csv: not the report.json of an audit"),
        ("", ["--out", "events.csv/out"], "events.csv/out: "),
    ],
)
def test_bad_input_exits_with_2(shop, run, extra, options, message):
    result = run(shop(5, extra), *options)
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_fault_exits_with_2_and_does_not_quote_data(shop, run, monkeypatch):
    def fail(*_):
        raise ValueError("user 17850")

    monkeypatch.setattr("auditor.assessment.judge", fail)
    result = run(shop(5))
    assert result.exit_code == 2
    assert "a fault in privacy-auditor (ValueError at assessment.py" in result.stderr
    assert "17850" not in result.output


@pytest.mark.parametrize(
    ("given", "code", "finding", "use"),
    [
        (waiver(), 0, "waived", "applied"),
        (waiver(up_to=3, target="Shop"), 0, "waived", "applied"),
        (waiver(days=-1), 1, "fail", "expired"),
        (waiver(up_to=4), 1, "fail", "exceeded"),
        (waiver(target="Another shop"), 1, "fail", "unused"),
        (waiver(attack="hash_inversion"), 1, "fail", "unused"),
    ],
)
def test_waivers(shop, run, given, code, finding, use):
    assert run(shop(3), waivers=[given]).exit_code == code
    assert (identification().status, report().waivers[0].status) == (finding, use)


@pytest.mark.parametrize(
    ("before", "now", "tolerance", "expected"),
    [
        (3, 3, 0, (0, "known", "unchanged")),
        (3, 2, 0, (1, "fail", "worsened")),
        (3, 2, 1, (0, "known", "unchanged")),
        (3, 8, 0, (0, "pass", "fixed")),
        (8, 3, 9, (1, "fail", "new")),
    ],
)
def test_a_baseline(shop, run, before, now, tolerance, expected):
    run(shop(before))
    result = run(shop(now), "--baseline", "out/report.json", rules=[K_RULE | {"tolerance": tolerance}])
    (check,) = identification().checks
    assert (result.exit_code, check.status, check.change) == expected
    assert check.previous.value == before


def test_a_baseline_does_not_outlive_a_waiver(shop, run):
    run(shop(3), waivers=[waiver()])
    assert run(shop(3), "--baseline", "out/report.json", waivers=[waiver(days=-1)]).exit_code == 1


def test_a_baseline_with_another_budget_is_refused(shop, run):
    run(shop(3))
    result = run(shop(3), "--baseline", "out/report.json", attacker={"queries": 50})
    assert result.exit_code == 2
    assert "another attacker budget" in result.stderr


def test_a_pass_names_the_declared_control_that_it_relies_on(shop):
    shop(1)
    tables = {"region": {"role": "static", "protection": "linear_scan"}}
    target = {"kind": "trace", "trace": "events.csv", "user": "user", "tables": tables}
    finding = auditor.audit(target, {"rules": [K_RULE]}).targets[0].findings[0]
    assert finding.status == "inconclusive"  # until the policy attests it
    assert "protection" in finding.relies_on[0]
    assert finding.without_controls["min_k"].value == 1


def test_the_api_takes_objects_and_shows_its_report_in_a_notebook(shop):
    shop(3)
    target = auditor.TraceTarget(
        kind="trace", trace="events.csv", user="user", tables={"region": {"role": "static"}}
    )
    result = auditor.audit([target, target], auditor.Policy(rules=[K_RULE]), mitigations=False)
    assert [each.name for each in result.targets] == ["Trace", "Trace (2)"]
    assert result._repr_html_().startswith("<iframe")


def test_check_lists_the_problems_of_all_targets_at_once(shop, tmp_path):
    (tmp_path / "model.yaml").write_text("kind: model\nmodel: gone.onnx\n")
    result = CliRunner().invoke(app, ["check", str(shop(5, "time: stamp")), "model.yaml"])
    assert result.exit_code == 2
    assert result.stderr.count("error: ") == 3


def test_render_gives_the_same_page_with_the_inputs_gone(shop, run, tmp_path):
    run(shop(3), "--format", "html,json", "--client", "A & B", "--accent", "0b5c8a")
    for name in ("events.csv", "target.yaml", "policy.yaml"):
        (tmp_path / name).unlink()
    CliRunner().invoke(app, ["render", "out/report.json", "--format", "html", "--out", "again"])
    assert (tmp_path / "again/report.html").read_bytes() == (tmp_path / "out/report.html").read_bytes()


@pytest.mark.parametrize(("before", "now"), [(8, 3), (3, 2)])
def test_a_run_that_replaces_its_own_baseline_still_blocks_on_the_retry(shop, run, before, now):
    run(shop(before))
    assert [run(shop(now), "--baseline", "out/report.json").exit_code for _ in range(3)] == [1, 1, 1]
    assert run(shop(before), "--baseline", "out/report.json").exit_code == 0


def test_a_known_breach_is_not_called_accepted_and_its_baseline_stays(shop, run):
    run(shop(3))
    result = run(shop(3), "--baseline", "out/report.json", "--format", "md")
    assert "1 rule is still not met" in result.output
    assert "accepted" not in result.output
    assert identification().status == "fail"


def test_a_rules_subject_matches_as_a_column_does_or_is_an_error(shop, run):
    rule = {"attack": "hash_inversion", "metric": "top1", "max": 0.5}
    assert run(shop(9), rules=[K_RULE, rule | {"subject": "Region"}]).exit_code == 1
    result = run(shop(9), rules=[K_RULE, rule | {"subject": "regoin"}])
    assert result.exit_code == 2
    assert "policy.yaml:1: rules.1.subject: hash_inversion has no subject 'regoin'" in result.stderr


@pytest.mark.parametrize(("k", "code"), [(9, 0), (2, 1)])
def test_a_reader_that_stops_early_does_not_change_the_exit_code(shop, k, code):
    command = [
        sys.executable,
        "-m",
        "auditor",
        "run",
        shop(k),
        "--only",
        "identification",
        "--format",
        "json",
    ]
    with subprocess.Popen([*command, "--no-mitigations"], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == code


@pytest.mark.parametrize(
    "slip", ["key: 133,73519", "key:73519", "key 73519", "key: *73519", "key: !73519 1", "key: !!int 73519x"]
)
def test_a_mistyped_hash_key_is_not_printed(shop, run, slip):
    result = run(shop(5, f"  item: {{role: dynamic, hash: {{scheme: siphash, size: 9, {slip}}}}}"))
    assert result.exit_code == 2
    assert "target.yaml" in result.stderr
    assert "73519" not in result.output

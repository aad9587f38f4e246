"""What a target says is a claim: a pass needs evidence for it, or someone who vouches for it."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import auditor
from auditor.traces.queries import count_ranges, read_counts
from auditor.traces.target import TraceTarget
from tests.traces.builders import lines, loaded

USER = np.arange(100).repeat(4)
EVENTS = {
    "user": USER,
    "time": 1_700_000_000 + np.random.default_rng(0).permutation(400) * 1000,
    "site": USER * 0,
}
STATIC, ORAM = {"role": "static"}, {"role": "dynamic", "protection": "oram"}


@pytest.fixture
def audit(tmp_path):
    def run(columns, tables, attested=(), mitigations=False, **target):
        pq.write_table(pa.table(EVENTS | columns), tmp_path / "trace.parquet")
        target |= {"kind": "trace", "trace": str(tmp_path / "trace.parquet"), "user": "user", "time": "time"}
        vouched = ", ".join(f"{{control: {c}, confirmed_by: Ops, expires: 2099-01-01}}" for c in attested)
        (tmp_path / "policy.yaml").write_text(f"name: p\nextends: default\nattestations: [{vouched}]\n")
        target["tables"] = {"site": STATIC | {"row_bytes": 4096}, **tables}
        return auditor.audit(target, policy=tmp_path / "policy.yaml", mitigations=mitigations)

    return run


def test_an_unlisted_column_keeps_every_finding_from_passing(audit):
    report = audit({"Own Id": USER}, {})
    assert report.verdict == "inconclusive"
    assert "Own Id" in report.targets[0].findings[0].incomplete
    assert audit({"Own Id": USER}, {}, ["ignore"], ignore="own_id").verdict == "pass"


def test_only_an_ignored_column_of_ids_that_would_leak_needs_an_attestation(audit):
    ordinary = {"label": USER % 2, "request_id": np.arange(400), "dwell": USER + 0.5, "version": USER * 0}
    assert audit(ordinary, {}, ignore=list(ordinary)).verdict == "pass"
    report = audit(ordinary | {"own": USER}, {}, ignore=[*ordinary, "own"])
    assert (report.verdict, report.targets[0].findings[0].relies_on) == ("inconclusive", ("ignore",))


@pytest.mark.parametrize(
    ("table", "control"), [(STATIC | {"protection": "dhe"}, "protection"), (STATIC | {"drop": True}, "drop")]
)
def test_disregarded_reads_need_an_attestation(audit, table, control):
    assert audit({"own": USER}, {"own": table}).verdict == "inconclusive"
    assert audit({"own": USER}, {"own": table}, [control]).verdict == "pass"


@pytest.mark.parametrize(
    ("table", "target", "control"),
    [
        ({"keep": []}, {}, "merge"),
        ({"merge": {"all": list(range(100))}}, {}, "merge"),
        ({"hash": {"scheme": "modulo", "size": 1}}, {"values": "raw"}, "hash"),
        ({"row_bytes": 4}, {"observer": {"granularity": "page"}}, "observer"),
        ({"row_bytes": 4, "drop": True}, {"observer": {"granularity": "page"}}, "drop"),
        ({"protection": "oram", "drop": True}, {}, "drop"),
        ({"protection": "oram", "keep": []}, {}, "protection"),
        ({"protection": "oram", "padding": list(range(1, 100))}, {}, "protection"),
    ],
)
def test_no_other_line_hides_a_table_without_an_attestation(audit, table, target, control):
    own, tables = {"own": USER}, {"own": STATIC | table}
    if "padding" in table:  # the first padding value is taken on trust
        own = {"own": np.where(USER < 50, 0, USER)}
    assert audit(own, tables, **target).verdict == "inconclusive"
    assert audit(own, tables, [control], **target).verdict == "pass"


@pytest.mark.parametrize(
    "line",
    [
        {"merge": {"low": list(range(50)), "high": list(range(50, 100))}},
        {"hash": {"scheme": "modulo", "size": 2}},
    ],
)
def test_a_line_that_gives_several_values_one_row_needs_an_attestation(audit, line):
    for attested, status in (([], "inconclusive"), (list(line), "pass")):
        found = audit({"own": USER}, {"own": STATIC | line}, attested, values="raw").targets[0].findings[0]
        assert (found.attack, found.status, found.relies_on) == ("identification", status, tuple(line))


def test_an_unlisted_column_blocks_where_the_known_leaks_are_waived(tmp_path):
    pq.write_table(pa.table(EVENTS | {"item": np.arange(400), "own": USER}), tmp_path / "trace.parquet")
    target = {"kind": "trace", "trace": tmp_path / "trace.parquet", "user": "user", "time": "time"}
    target |= {"tables": {"item": {"role": "dynamic"}}}
    waiver = {"subject": "item", "reason": "Known", "approved_by": "DPO", "expires": "2099-01-01"}
    waivers = [waiver | {"attack": attack} for attack in ("reidentification", "hash_inversion")]
    policy = {"name": "p", "extends": "default", "waivers": waivers}
    policy["attestations"] = [{"control": "ignore", "confirmed_by": "Ops", "expires": "2099-01-01"}]
    for ignore, verdict in ((["site"], "inconclusive"), (["site", "own"], "pass")):
        assert auditor.audit(target | {"ignore": ignore}, policy, mitigations=False).verdict == verdict


def test_a_dropped_table_that_the_trace_no_longer_shows_needs_none(audit):
    dropped = dict.fromkeys(("gone", "empty"), STATIC | {"drop": True})
    assert audit({"empty": pa.nulls(400, pa.int64())}, dropped).verdict == "pass"
    assert audit({"own": USER}, {"gone": dropped["gone"], "own": dropped["gone"]}).verdict == "inconclusive"


def test_rows_that_are_called_padding_need_an_attestation(audit):
    tables = {"own": STATIC | {"padding": list(range(5, 100))}}
    own = {"own": np.where(USER < 5, 0, USER)}
    assert audit(own, tables).verdict == "inconclusive"
    assert audit(own, tables, ["padding"]).verdict == "pass"


def test_padding_needs_an_attestation_where_the_trace_contradicts_it(audit):
    tables, ragged = {"bag": ORAM | {"pad_to": 100}}, [[user] * (user + 1) for user in USER]
    assert audit({"bag": ragged}, tables, ["protection"]).verdict == "inconclusive"
    assert audit({"bag": ragged}, tables, ["protection", "pad_to"]).verdict == "pass"
    assert audit({"bag": [[user] * 100 for user in USER]}, tables, ["protection"]).verdict == "pass"


def test_padding_that_a_physical_trace_lacks_hides_nothing(audit):
    table = {"role": "dynamic", "protection": "linear_scan", "recorded": "physical", "pad_to": 100}
    sweeps = [["0-99"] * (user + 1) for user in USER]
    assert audit({"bag": sweeps}, {"bag": table}, ["protection", "pad_to"]).verdict == "fail"


def test_read_counts_cover_every_line_of_a_query_and_protected_tables():
    columns = {
        "user": [1, 1, 1],
        "time": [5, 5, 9],
        "a": [[1, 2], [3], []],
        "b": [None, 4, None],
        "c": [1, 1, 1],
    }
    tables = {"a": ORAM, "b": {"role": "dynamic", "pad_to": 7}, "c": ORAM | {"pad_to": 7}}
    with loaded(columns, {"user": "user", "time": "time", "tables": tables}) as trace:
        assert lines(trace, read_counts(trace), *trace.recorded.columns.values()) == [(0, 0, 7), (3, 1, 7)]
        assert [(r.low, r.high, r.mean) for r in count_ranges(trace).values()] == [
            (0, 3, 1.5),
            (0, 1, 0.5),
            (1, 2, 1.5),
        ]


@pytest.mark.parametrize(
    ("tables", "target", "message"),
    [
        ({"site": STATIC | {"shares": "nothing"}}, {}, "another table"),
        ({}, {"history": "no"}, "expected `none`"),
    ],
)
def test_mistyped_keys_are_explained(audit, tables, target, message):
    with pytest.raises(auditor.InputError, match=message):
        audit({}, tables, **target)


def test_tables_of_one_feature_are_grouped():
    tables = {
        "q": {"feature": "item"},
        "other": {},
        "item": {},
        "twin": {"columns": "Q"},
        "old": {"drop": True},
    }
    target = TraceTarget(kind="trace", trace="x", tables={name: STATIC | t for name, t in tables.items()})
    assert target.features() == [("q", "item", "twin"), ("other",)]


@pytest.mark.parametrize(("attested", "status"), [([], "fail"), (["drop"], "known")])
def test_a_baseline_does_not_excuse_a_breach_that_a_declaration_makes_look_unchanged(
    tmp_path, attested, status
):
    pq.write_table(pa.table(EVENTS | {"own": USER, "pair": USER // 2}), tmp_path / "trace.parquet")
    target = {"kind": "trace", "trace": str(tmp_path / "trace.parquet"), "user": "user", "time": "time"}
    target |= {"tables": {"site": STATIC, "pair": STATIC}}
    policy = {
        "rules": [{"attack": "identification", "metric": "min_k", "min": 5}],
        "attestations": [{"control": c, "confirmed_by": "Ops", "expires": "2099-01-01"} for c in attested],
    }
    options = {"only": ["identification"], "mitigations": False}
    baseline = auditor.audit(target | {"ignore": "own"}, policy, **options)
    target["tables"] |= {"own": STATIC | {"drop": True}}
    report = auditor.audit(target, policy, baseline=baseline, **options)
    assert report.targets[0].findings[0].status == status


@pytest.mark.parametrize("attested", [[], ["drop"]])
def test_a_plan_does_not_pass_while_a_control_lacks_its_attestation(audit, attested):
    tables = {"own": STATIC, "hidden": STATIC | {"drop": True}}
    (target,) = audit({"own": USER, "hidden": USER}, tables, attested, mitigations=True).targets
    assert target.plan.steps
    assert target.plan.passes == bool(attested)
    assert any("attestation for `drop`" in text for text in target.plan.left_open) == (not attested)

"""Findings shaped as the attacks make them, and a report that uses every part of the page."""

from auditor.core.measurements import Metric, Point, Strategy
from auditor.core.report import Cover, MitigationResult, Overview, Plan, Step, Trial
from tests.report.builders import about, effect, every_status, finding, report, target


def rising(*steps):
    return [Point(x=x, y=about(0.9 * place / len(steps))) for place, x in enumerate(steps, 1)]


def methods(metrics, *names, curves=None):
    strategies = {name: Strategy(metrics=metrics, curves=curves or {}) for name in names}
    return {"metrics": metrics, "strategies": strategies, "strongest": names[-1]}


COPY = {
    "kappa": about(0.93),
    "fidelity": about(0.97),
    "queries": Metric(value=1000),
    "queries_to_clone": Metric(value=200, low=100, high=500),
}
MEASURED = {
    "extraction": {
        **methods(COPY, "tempest", "adaptive", curves={"kappa": rising(10, 100, 1000)}),
        "baseline": {"fidelity": Metric(value=0.76), "kappa": Metric(value=0.0)},
        "facts": {"scored_rows": 2000, "scored_on": "holdout", "clone_kappa": 0.9, "repeats": 5},
    },
    "membership": {
        **methods({"auc": about(0.84), "tpr_at_1pct_fpr": about(0.23)}, "loss", "rmia"),
        "baseline": {"auc": about(0.5)},
        "curves": {"roc": rising(0.01, 0.1, 0.5)},
        "facts": {"members": 3000, "non_members": 4000},
    },
    "attribute_inference": {
        "subject": "sex",
        "metrics": {"advantage": about(0.25), "balanced_accuracy": about(0.7)},
        "baseline": {"balanced_accuracy": about(0.6)},
    },
    "stored_data": {
        "measured": Metric(value=986),
        "metrics": {"stored_rows": Metric(value=986), "stored_identifiers": Metric(value=1)},
        "facts": {"searched_rows": 3000, "matched_rows": 986},
        "tables": {
            "places": [
                {
                    "where": "support_vectors of node 1 (SVMClassifier)",
                    "kind": "support_vectors",
                    "count": 986,
                }
            ]
        },
    },
    "identification": {
        "measured": Metric(value=1),
        "metrics": {
            "min_k": Metric(value=1),
            "unique_users": Metric(value=169),
            "buckets": Metric(value=320),
            "mean_risk": Metric(value=0.4),
        },
        "curves": {"users_with_k_at_most": [Point(x=k, y=Metric(value=169 * k)) for k in (1, 2, 3)]},
        "facts": {"users": 801, "tables": 2},
        "tables": {
            "tables": [{"table": "age", "min_k": 46, "unique_without": 9}, {"table": "income", "min_k": 5}],
            "pairs": [{"tables": "age + income", "unique_users": 7}],
        },
    },
    "sensitive_attribute": {
        "subject": "age",
        **methods(
            dict.fromkeys(
                ("advantage", "balanced_accuracy", "mean_ambiguity", "zero_ambiguity_share"), about(0.4)
            ),
            "per_item",
            "history",
        ),
        "baseline": dict.fromkeys(
            ("balanced_accuracy", "mean_ambiguity", "zero_ambiguity_share"), about(0.17)
        ),
        "curves": {"balanced_accuracy": rising(1, 5, 20)},
        "facts": {
            "users": 801,
            "groups": 6,
            "worst_group": "65+",
            "worst_recall": 0.6,
            "worst_false_alarms": 0.1,
        },
    },
    "reidentification": {
        "subject": "item",
        **methods(
            dict.fromkeys(("advantage", "f1", "precision", "recall", "unique_key_share"), about(0.93)),
            "last_1",
            "last_3",
        ),
        "baseline": {"f1": about(0.07)},
        "curves": dict.fromkeys(("precision", "recall", "baseline_f1"), rising(1, 3600, None)),
        "facts": {"key_length": 3, "linkable_users": 900, "followed_seconds": 86400, "followed_queries": 12},
    },
    "obliviousness": {
        "subject": "item",
        "measured": Metric(value=1),
        "metrics": {"failed_tests": Metric(value=1)},
        "facts": {"method": "scan", "tested": 900, "faults": "Queries do not all read the same rows."},
    },
    "hash_inversion": {
        "subject": "brand",
        **methods(
            dict.fromkeys(("advantage", "top1", "top5"), about(0.93))
            | {"key_recovered": Metric(value=1), "accesses_to_key": Metric(value=40)},
            "rank",
            "likelihood",
        ),
        "baseline": {"top1": about(0.06)},
        "curves": {"top_k": rising(1, 2, 3)},
        "facts": {"scheme": "shift", "keyed": True, "protected": False, "values": 500, "rows": 251},
    },
}


def example(attack, status="fail", **fields):
    return finding(attack, status, **MEASURED[attack] | fields)


def mended_model():
    limit = Trial(label="Limit each account to 20 queries", effects=[effect()], passes=True)
    private = Trial(
        label="Train with differential privacy at epsilon 3",
        effects=[effect("membership"), effect(after=0.4)],
        cost={"accuracy_lost": about(0.031)},
        passes=True,
    )
    return target(
        *map(example, ("extraction", "membership", "attribute_inference")),
        name="Loan approval",
        overview=Overview(facts={"features": 10, "accuracy": 0.77}, tables={"classes": [{"class": "yes"}]}),
        mitigations=[
            MitigationResult(name="dp_training", attacks=["membership"], trials=[private]),
            MitigationResult(name="query_limit", attacks=["extraction"], trials=[limit]),
        ],
        plan=Plan(
            passes=True,
            steps=[
                Step(
                    mitigation="dp_training", label=private.label, cost=private.cost, command="auditor harden"
                ),
                Step(mitigation="query_limit", label=limit.label),
            ],
            lines="exposure: {query_limit: 20}\n",
            effects=[effect(), effect("membership")],
        ),
    )


def full_report():
    tables = [example("hash_inversion", "fail" if n < 5 else "pass", subject=f"C{n}") for n in range(26)]
    shop = target(
        *map(example, ("identification", "sensitive_attribute", "reidentification")),
        *tables,
        name="Shop recommender",
        kind="trace",
    )
    mixed = every_status()
    cover = Cover(client="A client", author="An auditor", accent="#ffee00")
    return report(
        mended_model(), shop, *mixed.targets, cover=cover, waivers=mixed.waivers, provenance=mixed.provenance
    )

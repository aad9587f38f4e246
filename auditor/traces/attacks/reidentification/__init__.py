"""Ties a user's queries together by all that they show: histories, rows, read counts and times.

Hashemi et al., "Data Leakage via Access Patterns of Sparse Features in Deep Learning-based Recommendation
Systems", arXiv:2212.06264, link by the last entries of one history. The other keys are added here.

There is one measurement for the history's table, and one without a subject for all the other tables.
"""

from collections.abc import Sequence

import numpy as np

from auditor.core.kinds import Attack, MetricSpec, Settings
from auditor.core.measurements import Measurement, Metric
from auditor.stats.intervals import MIN_SCORED
from auditor.traces.attacks.reidentification.crowd import Contest, contests
from auditor.traces.attacks.reidentification.findings import CLEAR_LEAK, NAME, measure, worth_scoring
from auditor.traces.attacks.reidentification.fingerprints import (
    add_patterns,
    rare_fingerprints,
    with_fingerprints,
)
from auditor.traces.attacks.reidentification.links import scored_queries
from auditor.traces.attacks.reidentification.matchers import (
    STRATEGIES,
    Matcher,
    count_varies,
    plan_matchers,
    shows_rows,
    tells_by_rows,
)
from auditor.traces.attacks.signals import batch_views
from auditor.traces.attacks.unattributed import doubt_about_reads
from auditor.traces.trace import Trace, basis_of

CLEARLY_SOUND = 0.1
"""An advantage that is surely under this, half of the default limit, need not be measured more closely."""
MIN_STEPS = 3
"""A large trace is read for at least this many steps: some seconds of work, which often settle all."""


def reidentify(trace: Trace, settings: Settings) -> list[Measurement]:
    """Link the queries of a trace, and score the links against its users."""
    tables, views = _tables_by_subject(trace), batch_views(trace, settings.seed)
    first = next(views, None) if trace.target.user and trace.target.time else None
    returning = len(np.unique(first.batch.user[first.repeats])) if first else 0
    if not trace.dynamic and not trace.target.history_table and returning < MIN_SCORED:
        missing = "The target has no dynamic table, and the trace too few users who come back."
        return [Measurement(attack=NAME, missing=missing, applies=False)]
    if first is None:
        return [_without_timelines(trace, subject, names) for subject, names in tables.items()]

    settings.progress("Linking queries")
    for_history, for_others = plan_matchers(first, settings.rng(NAME, "subsets"))
    matchers = {subject: for_history if subject else for_others for subject in tables}
    marked = {
        subject: rare_fingerprints(first, names, with_times=subject is None or None not in tables)
        for subject, names in tables.items()
    }
    found: dict[str | None, Measurement] = {}
    running = dict(matchers)
    for step, contest in enumerate(contests(scored_queries(first), views, running), 1):
        for subject in list(running):
            measured = _finding(contest, subject, matchers[subject], tables[subject], settings)
            found[subject] = with_fingerprints(measured, marked[subject], trace, settings.seed)
            clear = step >= MIN_STEPS and _is_clear(contest, matchers[subject])
            if clear and settings.decided(found[subject], "advantage"):
                del running[subject]
        if any(map(settings.breached, found.values())):
            return list(found.values())
        if not running:
            break

    settings.progress("Looking for fingerprints")
    clear_leaks = [subject for subject in tables if contest.known(matchers[subject]) >= CLEAR_LEAK]
    add_patterns(marked, clear_leaks, first, settings.seed)
    open_tables = [name for name in trace.dynamic if tells_by_rows(trace, name)]
    for subject in tables:
        measured = with_fingerprints(found[subject], marked[subject], trace, settings.seed)
        if not measured.incomplete and subject not in clear_leaks:
            doubt = doubt_about_reads(trace, tables[subject], open_tables)
            measured = measured.model_copy(update={"incomplete": doubt})
        found[subject] = measured
    return list(found.values())


def _is_clear(contest: Contest, matchers: Sequence[Matcher]) -> bool:
    """Tell whether an advantage is so high or so low that its exact value hardly matters."""
    most = max((contest.advantages(matcher)[1] for matcher in matchers), default=0)
    return contest.known(matchers) >= CLEAR_LEAK or most <= CLEARLY_SOUND


def _tables_by_subject(trace: Trace) -> dict[str | None, list[str]]:
    """Return the tables in use of each finding. No `drop` or `protection` changes the subjects."""
    history = trace.target.history_table
    subjects = dict.fromkeys(
        name if name == history else None for name in [*filter(None, [history]), *trace.target.tables]
    )
    return {s: [name for name in trace.tables if (name == history) == (s is not None)] for s in subjects}


def _finding(
    contest: Contest, subject: str | None, matchers: Sequence[Matcher], names: list[str], settings: Settings
) -> Measurement:
    trace, matchers = contest.scored.view.trace, worth_scoring(contest, matchers)
    if not matchers:
        found = _nothing_to_link(trace, subject, names)
        if contest.scored.view.share < 1 and any(count_varies(trace, n) for n in names if n in trace.dynamic):
            found = found.model_copy(update={"basis": "measured"})  # only the scored users all look the same
    else:
        verified = basis_of(trace.tables[name] for name in names) == "verified"
        found = measure(contest, matchers, subject, settings)
        found = found.model_copy(update={"basis": "verified" if verified else "measured"})
    return found


def _nothing_to_link(trace: Trace, subject: str | None, names: list[str]) -> Measurement:
    """Return the measurement of tables that look the same in every query."""
    verified = basis_of(trace.tables[name] for name in names) == "verified"
    return Measurement(
        attack=NAME,
        subject=subject,
        metrics={"advantage": Metric(value=0.0), "fingerprinted_users": Metric(value=0)},
        basis="verified" if verified else "by_construction",
    )


def _without_timelines(trace: Trace, subject: str | None, names: list[str]) -> Measurement:
    """Pass dynamic tables that show nothing. Static ones are then left to identification."""
    dynamic = [name for name in names if name in trace.dynamic]
    if not dynamic and any(shows_rows(trace, name) for name in names):
        missing = "Without `user` and `time`, the static tables are judged by identification alone."
        return Measurement(attack=NAME, subject=subject, missing=missing, applies=False)
    if not any(shows_rows(trace, name) or count_varies(trace, name) for name in dynamic):
        return _nothing_to_link(trace, subject, names)
    lacking = " and ".join(f"`{key}`" for key in ("user", "time") if getattr(trace.target, key) is None)
    remedy = f"name the trace's {lacking} in the target" if lacking else "no event has both a user and a time"
    missing = f"Links are made in time and scored against users: {remedy}."
    return Measurement(attack=NAME, subject=subject, missing=missing)


REIDENTIFICATION = Attack(
    name=NAME,
    metrics=(
        MetricSpec("advantage", "score", no_leak=0, brief=True),
        MetricSpec("fingerprinted_users", "count", no_leak=0, brief=True),
        MetricSpec("f1", "score"),
        MetricSpec("precision", "share"),
        MetricSpec("recall", "share"),
        MetricSpec("unique_key_share", "share"),
    ),
    strategies=STRATEGIES,
    run=reidentify,
)

"""Attack tables of which the trace holds only hashed rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from auditor.core.errors import InputError, Problem
from auditor.core.kinds import Settings
from auditor.core.measurements import Metric
from auditor.traces.attacks.hash_inversion.covariates import DecodedTable
from auditor.traces.attacks.hash_inversion.estimate import (
    PriorEstimate,
    estimate,
    joint_estimate,
    within_ceiling,
)
from auditor.traces.attacks.hash_inversion.exposed_users import alone_in_row, at_most_exposed, readers_of_rare
from auditor.traces.attacks.hash_inversion.ground_truth import GroundTruth, ground_truth_of
from auditor.traces.attacks.hash_inversion.outcomes import key_effort
from auditor.traces.attacks.hash_inversion.raw_values import matching_covariates, with_matching
from auditor.traces.attacks.hash_inversion.result import NAME, Inversion, is_keyed, sampling_facts
from auditor.traces.attacks.hash_inversion.splits import splits_of
from auditor.traces.attacks.hash_inversion.unseen_gains import gain_from_context
from auditor.traces.attacks.sampling.sampler import Sampler
from auditor.traces.trace import TableAccesses


def invert_rows(
    sampler: Sampler,
    name: str,
    table: TableAccesses,
    known: Sequence[DecodedTable],
    limit: int,
    settings: Settings,
) -> Inversion:
    """Return all strategies' outcomes, estimated on a held-out half of the table's prior.

    `known` are the tables whose hashes the attacker can evaluate.
    """
    rng = partial(settings.rng, NAME, name)
    truth = ground_truth_of(sampler, name, table, hides_values=True)
    try:
        found = estimate(table, truth if is_keyed(table) else None, rng("estimate"))
    except ValueError as error:
        raise InputError(Problem(str(error), key=("tables", name, "prior"))) from None
    result = Inversion(
        known_hash=found.known_hash,
        keyless=found.keyless,
        rotates=table.periods > 1,
        estimated=True,
        simulated=found.simulated,
        facts={"prior": "file", "estimate": True, "simulated": found.simulated},
        doubt=found.doubt,
    )
    # Rows do not show what a read's column tells of its value, nor which reads recur under another secret.
    is_relinked = table.periods > 1 and found.shift_hash is None and truth.basket_kind() == "history"
    gain = 1.0 if truth.has_slots or is_relinked else gain_from_context(truth)
    result = replace(result, unseen_gain=gain, exposed=_exposed(truth, found, result))
    if found.shift_hash and found.key is not None:
        effort = key_effort(found.knowledge, found.shift_hash, found.key, found.keyless, rng("effort"))
        result = replace(result, accesses_to_key=effort)
    if result.knows_hash or not (splits := splits_of(truth, settings)):
        return result
    result = replace(result, facts=result.facts | sampling_facts(truth))
    matched = with_matching(
        result, splits, None, matching_covariates(truth, known, settings), limit, rng("cooccurrence")
    )
    if matched.hinted is None:
        return matched
    # The matching paired rows with rows, which says nothing yet of the values within a row.
    keyless = {
        s: o if s in result.keyless else within_ceiling(o, found.known_hash)
        for s, o in matched.keyless.items()
    }
    return replace(matched, keyless=keyless, hinted=within_ceiling(matched.hinted, found.known_hash))


def _exposed(truth: GroundTruth, found: PriorEstimate, result: Inversion) -> Metric:
    """Count the readers of the rows that the prior gives to one rare value, or else bound them."""
    named = result.located(found.row) & alone_in_row(found.row, found.counts.astype(float))
    if not found.simulated:
        return readers_of_rare(truth, np.isin(truth.row, found.row[named]))
    return at_most_exposed(named, found.counts, truth.totals.sum())


def invert_rows_jointly(
    tables: Sequence[TableAccesses], results: Sequence[Inversion], accesses: int, settings: Settings
) -> Inversion | None:
    """Estimate what the tables of one feature reveal together; None unless several have the same prior."""
    prior, *others = (table.prior for table in tables)
    if prior is None or not others or not all(other is not None and prior.equals(other) for other in others):
        return None
    scored, exposed = joint_estimate(tables, accesses, settings.rng(NAME, "joint estimate"))
    result = Inversion(
        known_hash=scored, exposed=exposed, estimated=True, facts={"prior": "file", "estimate": True}
    )
    if all(each.knows_hash for each in results):
        return result
    # No search is made for several secrets at once, so only the ceiling is a safe bound.
    best = max((o for each in results for o in each.keyless.values()), key=lambda each: each.advantage)
    return replace(result, keyless={"rank": replace(best, keys_found=[])}, reach=0.0)

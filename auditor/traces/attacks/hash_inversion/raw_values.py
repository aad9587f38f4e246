"""Attack tables whose raw values the trace holds, one at a time and with the others as covariates.

Each step is cached by what it depends on, so that a mitigation's rerun repeats only what it changed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from auditor.core.kinds import Settings
from auditor.stats.intervals import MIN_SCORED, Ints
from auditor.traces.attacks.hash_inversion import shift
from auditor.traces.attacks.hash_inversion.context import Covariate, context_outcomes, helpful_covariates
from auditor.traces.attacks.hash_inversion.covariates import DecodedTable, own_covariates
from auditor.traces.attacks.hash_inversion.exposed_users import exposed_users
from auditor.traces.attacks.hash_inversion.ground_truth import GroundTruth
from auditor.traces.attacks.hash_inversion.matching import match, reliable_covariates
from auditor.traces.attacks.hash_inversion.notes import too_few
from auditor.traces.attacks.hash_inversion.outcomes import ShiftHash, count_outcomes, known_hash_outcomes
from auditor.traces.attacks.hash_inversion.result import NAME, Inversion, Subject, sampling_facts
from auditor.traces.attacks.hash_inversion.splits import REPEATS, TruthSplit, splits_of
from auditor.traces.attacks.hash_inversion.unseen_gains import gain_from_context, gain_from_periods

LITTLE_LEFT = 0.8
"""Where knowing the hash gives this advantage, values that share a row are not told apart any further."""
USEFUL_DECODING = 0.2
"""A secret hash serves as a covariate to another once it is inverted with this advantage."""
WIDER_LIMIT = 1.5
"""With such a covariate, rarer values can be matched too."""
CROWDED = 3
"""Values for each row."""


def invert(
    subjects: Sequence[Subject], known: Sequence[DecodedTable], limit: int, settings: Settings
) -> dict[Subject, Inversion]:
    """Return all strategies' outcomes for each subject. `known` are further tables to use as covariates."""
    call = settings.cache.call
    counted = {subject: call(by_counts, subject, settings) for subject in subjects}
    scorable = [subject for subject in subjects if counted[subject].known_hash]
    known = [*known, *(s.decoded for s in scorable if counted[s].knows_hash and not s.rotates)]
    found, secret = dict(counted), [subject for subject in scorable if not counted[subject].knows_hash]

    def decoded(but: Subject) -> list[DecodedTable]:
        others = (
            s for s in secret if s is not but and not s.rotates and found[s].advantage >= USEFUL_DECODING
        )
        tables = [*known, *(call(_decoded, other, found[other]) for other in others)]
        return [table for table in tables if table.truth is not but.truth]

    for subject in secret:
        settings.progress(f"Inverting the hash of {subject.name}")
        covariates = call(matching_covariates, subject.truth, tuple(known), settings)
        found[subject] = call(_matched, subject, counted[subject], covariates, limit, settings)
    # What one secret hash gave away may open another. The hardest comes last, to gain from all the others.
    for subject in sorted(secret, key=lambda each: -found[each].advantage):
        if not found[subject].knows_hash and len(decoded(subject)) > len(known):
            covariates = call(matching_covariates, subject.truth, tuple(decoded(subject)), settings)
            if set(covariates) - set(known):
                again = call(
                    _matched, subject, counted[subject], covariates, round(limit * WIDER_LIMIT), settings
                )
                found[subject] = max(found[subject], again, key=lambda result: result.advantage)
    for subject in scorable:
        if (ceiling := found[subject].known_hash) and ceiling.advantage < LITTLE_LEFT:
            found[subject] = call(_with_context, subject, found[subject], tuple(decoded(subject)), settings)
    return found | {
        subject: call(_with_worst_cases, subject, found[subject], settings) for subject in scorable
    }


def by_counts(subject: Subject, settings: Settings) -> Inversion:
    """Run the strategies that need only the hash, or only how often each row is read."""
    truth, splits = subject.truth, splits_of(subject.truth, settings)
    facts = sampling_facts(truth) | {"prior": "learnt" if truth.prior_file is None else "file"}
    if not splits:
        return Inversion(known_hash=None, facts=facts, doubt=too_few(truth.units.split_by))
    enough = np.median([split.informative_units() for split in splits]) >= MIN_SCORED
    rng = settings.rng(NAME, subject.name, "counts")
    return Inversion(
        known_hash=known_hash_outcomes(splits),
        keyless=count_outcomes(splits, subject.shift_hash, rng) if subject.keyed else {},
        rotates=subject.rotates,
        facts=facts,
        doubt=None if enough else too_few(truth.units.split_by),
    )


def with_matching(
    result: Inversion,
    splits: Sequence[TruthSplit],
    shift_hash: ShiftHash | None,
    covariates: Sequence[DecodedTable],
    limit: int,
    rng: np.random.Generator,
) -> Inversion:
    """Add the co-occurrence strategy, where the observer sees anything beside an access."""
    truth = splits[0].truth
    cut_short = not truth.complete or (shift_hash is not None and shift_hash.size > shift.MAX_SIZE)
    if not (kind := truth.basket_kind()) and not covariates:
        return replace(result, reach=0.0 if cut_short else 1.0)
    matched = match(splits, shift_hash, covariates, limit, rng)
    # The matching takes a row for its commonest value. A search that unmixed crowded rows could do better.
    is_crowded = int(np.count_nonzero(splits[0].counts)) >= CROWDED * len(splits[0].knowledge.rows)
    cut_short = cut_short or (is_crowded and bool(covariates or gain_from_context(truth)))
    facts = {"cooccurrence": kind, "timed": truth.time is not None, "matched": limit}
    return replace(
        result,
        keyless={**result.keyless, "cooccurrence": matched.found},
        hinted=matched.hinted,
        reach=0.0 if cut_short else matched.reach,
        facts={**result.facts, **facts, **({"matched_with": _listed(covariates)} if covariates else {})},
    )


def _decoded(subject: Subject, result: Inversion) -> DecodedTable:
    if result.knows_hash:
        return subject.decoded
    best = max((each for each in result.keyless.values() if each.believed), key=lambda each: each.advantage)
    return DecodedTable(subject.name, subject.truth, best.believed)


def matching_covariates(
    truth: GroundTruth, tables: Sequence[DecodedTable], settings: Settings
) -> tuple[DecodedTable, ...]:
    """Return the tables whose rows help to match those of this one."""
    return reliable_covariates(splits_of(truth, settings, repeats=1)[0], tables) if tables else ()


def _matched(
    subject: Subject, result: Inversion, covariates: Sequence[DecodedTable], limit: int, settings: Settings
) -> Inversion:
    splits = splits_of(subject.truth, settings, repeats=_repeats(covariates))
    rng = settings.rng(NAME, subject.name, "cooccurrence")
    return with_matching(result, splits, subject.shift_hash, covariates, limit, rng)


def _with_context(
    subject: Subject, result: Inversion, tables: Sequence[DecodedTable], settings: Settings
) -> Inversion:
    """Add what an attacker who knows the hash gains from covariates, if any helps."""
    truth, rng = subject.truth, settings.rng(NAME, subject.name, "context")
    others: Mapping[str, DecodedTable] = {_listed([table]): table for table in tables}
    covariates: dict[str, Covariate] = {name: table.beside for name, table in others.items()}
    covariates |= {name: partial(_at, codes) for name, codes in own_covariates(truth, rng)}
    if not (chosen := helpful_covariates(splits_of(truth, settings, repeats=1)[0], covariates)):
        return result
    splits = splits_of(truth, settings, repeats=_repeats([others[name] for name in chosen if name in others]))
    context = context_outcomes(splits, [covariates[name] for name in chosen])
    return replace(result, context=context, facts=result.facts | {"clues": ", ".join(chosen)})


def _with_worst_cases(subject: Subject, result: Inversion, settings: Settings) -> Inversion:
    """Add the people who are exposed, and what linking the periods of a rotating secret might gain."""
    truth, row, gain = subject.truth, subject.truth.row, 0.0
    # Under a shift, values that share a row do so in every period, also where they were not read in this one.
    if known := subject.shift_hash:
        row = shift.rows_under(known.key(truth.table_row), known.places, known.size, known.rows_per_page)
    elif subject.rotates:
        gain = gain_from_periods(truth, settings.rng(NAME, subject.name, "periods"))
    exposed = exposed_users(truth, row, result.located(row), subject.alone_in_prior)
    return replace(result, exposed=exposed, unseen_gain=gain)


def _at(codes: Ints, _split: TruthSplit, accesses: Ints) -> Ints:
    return codes[accesses]


def _repeats(covariates: Sequence[DecodedTable]) -> int:
    return min((table.repeats for table in covariates), default=REPEATS)


def _listed(tables: Sequence[DecodedTable]) -> str:
    return ", ".join(f"“{table.name}”" for table in tables)

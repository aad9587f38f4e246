"""Sentences on how a table was attacked."""

from collections.abc import Iterator

from auditor.core.measurements import Facts
from auditor.stats.intervals import MIN_SCORED
from auditor.traces.attacks.hash_inversion.matching import MIN_REACH

NEEDS_PRIOR = (
    "The trace holds rows and not raw values, so what an attacker knows cannot be learnt from it. "
    "Give the table a `prior` file of values and their counts."
)
NOT_VALUES = (
    "The table was recorded beneath a protection that the audit could not verify, so its rows are not values "
    "and may still depend on them. See the finding on obliviousness."
)
MISFIT = (
    "The rows that were read do not fit the prior under the stated secret, so guesses cannot be scored. "
    "Check the table's `hash` and `prior`."
)

_UNITS = {"user": "users", "time": "times", "line": "lines", "prior": "accesses in the prior"}
_TOGETHER = {
    "history": "The observer was assumed to see which rows one query reads, and to tie a user's queries "
    "together. The attacker knows the same of other users' raw values.",
    "query": "The observer was assumed to see which rows one query reads, and no more of who made it. "
    "The attacker knows the same of other queries' raw values.",
    "time": "The observer never sees two rows of this table read together.",
}
_IF_TRUE = {
    "timed": "The attacker also knows when each value is popular.",
    "estimate": "The trace holds no raw values, so accuracy is estimated on a held-out half of the prior.",
    "simulated": "The key is not known, so the attack was simulated with the prior and a stand-in key.",
}


def too_few(split_by: str) -> str:
    """Return the doubt about a table with too few units to score on."""
    return (
        f"Fewer than {MIN_SCORED} of the {_UNITS[split_by]} that were held out for scoring have any value "
        "but the commonest. More data would decide it."
    )


def needs_raw_values(other: str) -> str:
    """Return why a table of a trace of rows cannot pass beside another that the attacker can read."""
    return (
        f"The rows of “{other}” may tell which value lies behind a row of this table, and only raw values "
        "can show that. Record the raw ids (`values: raw`), or protect one of the two tables."
    )


def notes(facts: Facts) -> Iterator[str]:
    """Yield a sentence for each assumption or limit that the facts record."""
    if facts.get("prior") == "learnt":
        yield f"The prior was learnt from other {_UNITS[str(facts['split_by'])]} than those scored."
    if basket_kind := facts.get("cooccurrence"):
        yield _TOGETHER[str(basket_kind)]
    yield from (sentence for fact, sentence in _IF_TRUE.items() if facts.get(fact))
    if basket_kind and facts.get("estimate"):
        yield "Co-occurrence was tried by matching the rows of one half of the trace to those of the other."
    yield from _on_covariates(facts)
    if facts["periods"] != 1 and "prior" in facts:
        yield (
            f"The trace spans {facts['periods']:,} secrets. The busiest period was attacked on its own; "
            "an attacker who links the periods could read as much as the hash itself reveals."
        )
    if (share := float(facts.get("sampled_share", 1) or 0)) < 1:
        yield f"The attack ran on a random {share:.2%} of the accesses."
    if hinted := facts.get("hinted_top1"):
        yield (
            f"An attacker who already knew two thirds of the rows would read {hinted:.0%} of the accesses to "
            "the others. A longer search might get that far unaided, so the interval allows for it."
        )
    if (reach := float(facts.get("reach", 1) or 0)) < MIN_REACH:
        yield (
            "An attacker with more time could match more than this audit did, so the interval reaches up to "
            "what the hash itself would reveal. Protecting the table would rule that out."
        )
    elif reach < 1:
        yield (
            f"Only the {facts['matched']:,} commonest values were matched by what is read together. "
            "The upper end of the interval allows for the rest."
        )


def _on_covariates(facts: Facts) -> Iterator[str]:
    if facts.get("unseen_gain") and facts.get("estimate"):
        yield (
            "A user's other reads, or the time or place of a read, may tell apart the values that share a "
            "row. The interval allows for that; the raw ids (`values: raw`) would show how far it holds."
        )
    elif gain := facts.get("unseen_gain"):
        yield (
            f"Users make {gain:.0%} of their reads again under another secret, which could tell apart the "
            "values that share a row. The interval allows for that."
        )
    if tables := facts.get("matched_with"):
        yield f"Rows were also matched by what the same lines, or users, read from {tables}."
    if top1 := facts.get("top1_with_clues"):
        yield (
            f"With the secret, and {facts['clues']} as clues, an attacker would name {top1:.0%} of the "
            "reads. The interval allows for such clues."
        )

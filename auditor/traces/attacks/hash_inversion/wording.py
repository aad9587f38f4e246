"""What a reader needs to know of how a table was attacked."""

from auditor.core.intervals import MIN_SCORED
from auditor.core.measurements import Facts

NEEDS_PRIOR = (
    "The trace holds rows and not raw values, so what an attacker knows cannot be learnt from it. "
    "Give the table a `prior` file of values and their counts."
)

_TOGETHER = {
    "history": "The observer was assumed to see which rows are read in one query, and to tie a user's queries "
    "together. The attacker knows the same of the raw values of other users.",
    "query": "The observer was assumed to see which rows are read in one query, and nothing of who made it. "
    "The attacker knows the same of the raw values of other queries.",
}
_UNITS = {"user": "users", "time": "times", "line": "lines", "prior": "accesses in the prior"}


def too_few(split_by: str) -> str:
    return (
        f"Fewer than {MIN_SCORED} of the {_UNITS[split_by]} that were held out for scoring have any value but "
        "the commonest. More data would decide it."
    )


def notes(facts: Facts) -> tuple[str, ...]:
    share, reach = float(facts.get("sampled_share", 1) or 0), float(facts.get("reach", 1) or 0)
    sentences = {
        "The table is declared protected, so every read shows the same.": facts["protected"],
        f"The attacker's prior was learnt from {_UNITS[str(facts.get('split_by', 'user'))]} other than those "
        "that were scored.": facts.get("prior") == "learnt",
        _TOGETHER.get(str(facts.get("cooccurrence")), ""): facts.get("cooccurrence") in _TOGETHER,
        "The attacker also knows when each value is popular.": facts.get("timed"),
        "The trace holds no raw values, so accuracy is estimated on a held-out half of the prior's "
        "counts.": facts.get("estimate"),
        "Co-occurrence was tried by matching the rows of one half of the trace to those of the "
        "other.": facts.get("estimate") and facts.get("cooccurrence"),
        "The key is not known, so the attack was simulated with the prior and a stand-in key.": facts.get(
            "simulated"
        ),
        f"The secret changes {int(facts['periods'] or 1) - 1:,} times. The busiest period was attacked on its "
        "own; an attacker who links the periods could do better.": facts["periods"] != 1 and "prior" in facts,
        f"The attack ran on a random {share:.2%} of the accesses.": share < 1,
        "An attacker with more time could match more than this audit did, and the upper end of the interval "
        "allows for that. Only protecting the table would rule it out.": reach < 0.5,
        f"Only the {int(facts.get('matched') or 0):,} commonest values were matched by what is read together. "
        "The upper end of the interval allows for the rest.": 0.5 <= reach < 1,
    }
    return tuple(sentence for sentence, holds in sentences.items() if holds)

"""How many rows each part of an audit may send to a model."""

import sys
from dataclasses import dataclass, replace

UNLIMITED = sys.maxsize

FUNCTION_SAMPLE = 1000
"""A function may be slow. A thousand rows show a class of 0.3% with a chance of 95%."""
REMOTE_SAMPLE = 250
"""Loading takes up to 14 samples' worth of rows, which is then about a tenth of a run without mitigations."""
SMALLEST_SAMPLE = 8
"""All that `check` asks of a deployed model."""
SAMPLES_FOR_SCORING = 4

# Attacks come first. Under the default cap of 50,000 rows, that leaves 20,000 for measuring mitigations.
ATTACK_ROWS = 30_000
ATTACK_SHARE = 0.6

# The attacks' parts, in about the proportion of their needs under the default policy.
EXTRACTION_PART, MEMBERSHIP_PART, ATTRIBUTE_PART = 14, 9, 4


@dataclass(frozen=True, kw_only=True)
class RowAllowance:
    """The distinct rows that one run of each attack may send. A row that was sent before is free."""

    sample: int = UNLIMITED
    """The size of each of the few samples with which loading and the input checks probe the model."""
    scoring: int = UNLIMITED
    """The first so many holdout rows measure the model's quality, and what a mitigation costs."""
    extraction: int = UNLIMITED
    """For all strategies and repeats, and the rows that score them."""
    membership: int = UNLIMITED
    attribute_inference: int = UNLIMITED
    """For all sensitive features together."""


def loading_allowance(max_rows: int | None, checking: bool) -> RowAllowance:
    """Return the allowance of a function, or of a deployed model with this cap, before it is shared out."""
    if max_rows is None:
        return RowAllowance(sample=FUNCTION_SAMPLE, scoring=FUNCTION_SAMPLE if checking else UNLIMITED)
    # The usual sample, but between 0.5% and 2% of the cap.
    sample = min(max(REMOTE_SAMPLE, max_rows // 200), max_rows // 50)
    sample = SMALLEST_SAMPLE if checking else max(sample, SMALLEST_SAMPLE)
    return RowAllowance(sample=sample, scoring=SAMPLES_FOR_SCORING * sample)


def rows_without_mitigations(max_rows: int) -> int:
    """Return the part of a cap that loading and the attacks themselves may use."""
    return min(max_rows, max(ATTACK_ROWS, int(ATTACK_SHARE * max_rows)))


def shared_out(allowance: RowAllowance, rows: int, *, membership: bool, attributes: bool) -> RowAllowance:
    """Divide rows between extraction and whichever of the other attacks can run."""
    parts = EXTRACTION_PART, MEMBERSHIP_PART * membership, ATTRIBUTE_PART * attributes
    first, second, third = (max(rows, 0) * part // sum(parts) for part in parts)
    return replace(allowance, extraction=first, membership=second, attribute_inference=third)

"""How many rows each part of an audit may send to a model."""

import sys
from dataclasses import dataclass

UNLIMITED = sys.maxsize


@dataclass(frozen=True, kw_only=True)
class RowAllowance:
    """The distinct rows that one run of each attack may send. A row that was sent before is free."""

    sample: int = UNLIMITED
    """The size of each of the few samples with which loading and the input checks probe the model."""
    extraction: int = UNLIMITED
    """For all strategies and repeats, and the rows that score them."""
    membership: int = UNLIMITED
    attribute_inference: int = UNLIMITED
    """For all sensitive features together."""


FUNCTION_ALLOWANCE = RowAllowance(sample=1000)
"""A function may be slow. A thousand rows show a class of 0.3% with a chance of 95%."""

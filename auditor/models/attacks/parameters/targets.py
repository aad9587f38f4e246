"""The labels on the scale that a tree ensemble was fitted to."""

import numpy as np
from numpy.typing import NDArray

from auditor.models.sources.onnx.trees import Leaves
from auditor.stats.intervals import Floats


def regression_targets(leaves: Leaves, reached: NDArray[np.int32], labels: Floats) -> Floats:
    """Return the labels, or their logarithm if that is closer to the trees' own predictions."""
    predictions = leaves.base[0] + sum(leaves.values[each, 0] for each in reached)
    scales = [labels]
    if labels.min() > -1:
        scales.append(np.log1p(labels))
    if labels.min() > 0:
        scales.append(np.log(labels))
    return min(scales, key=lambda targets: float(np.abs(targets - predictions).mean()))

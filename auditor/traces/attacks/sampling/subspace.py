"""The leading eigenvectors of a matrix that is known only by its products."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Dense = NDArray[np.float32]

ITERATIONS = 3


def dominant_subspace(times: Callable[[Dense], Dense], basis: Dense) -> Dense:
    """Turn `basis` into an orthonormal one by subspace iteration. Columns past the rank are zero."""
    for _ in range(ITERATIONS):
        basis = times(basis)
        # For a tall matrix this is several times quicker than QR.
        sizes, axes = np.linalg.eigh(basis.T.astype(float) @ basis)
        scales = np.where(sizes > 1e-8 * sizes.max(initial=1), sizes, np.inf) ** -0.5
        basis = basis @ (axes * scales).astype(np.float32)
    return basis

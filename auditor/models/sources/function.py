"""A Python prediction function as a source of answers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.core.errors import InputError, Problem
from auditor.models.remote.target import Predict
from auditor.models.sources.protocol import Arrays, Outputs, RowsRefused


@dataclass(frozen=True)
class FunctionSource:
    """Calls the user's function with a DataFrame of raw features."""

    predict: Predict

    def run(self, feeds: Arrays, /) -> Outputs:
        """Return the function's result as the output `answer`, whose columns may name the classes.

        Text beside numbers is an output of its own, `label`.
        """
        frame = pd.DataFrame({name: column[:, 0] for name, column in feeds.items()}).infer_objects()
        try:
            answer = self.predict(frame)
        except Exception as error:  # the user's own code
            raise RowsRefused(f"the function raised {type(error).__name__}", str(error)) from error
        try:
            table = pd.DataFrame(answer if isinstance(answer, pd.DataFrame | list) else np.atleast_1d(answer))
        except ValueError:  # more than two dimensions
            table = pd.DataFrame()
        if len(table) != len(frame) or table.empty:
            raise InputError(Problem("the function must return one answer for each row", key=("model",)))
        table = table.infer_objects()
        numbers, others = table.select_dtypes("number"), table.select_dtypes(exclude="number")
        parts = {"answer": table} if numbers.empty or others.empty else {"answer": numbers, "label": others}
        class_lists = [tuple(map(str, parts["answer"].columns))] if parts["answer"].shape[1] > 1 else []
        return Outputs({name: part.to_numpy(copy=True) for name, part in parts.items()}, class_lists)

"""A source together with the encoder of its inputs, so that it can be asked about raw rows."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from auditor.models.data.features import Rows
from auditor.models.oracle import Answers
from auditor.models.sources.decoder import OutputDecoder, require_finite
from auditor.models.sources.encoders import InputEncoder
from auditor.models.sources.metering import MeteredSource
from auditor.models.sources.protocol import Outputs, RowsRefused


@dataclass(frozen=True)
class Predictor:
    """Turns raw rows into a model's raw outputs."""

    encoder: InputEncoder
    source: MeteredSource

    def __call__(self, rows: Rows) -> Outputs:
        """Return the outputs for these rows. Raise `RowsRefused` for an error, NaN or infinity."""
        outputs = self.source.run(self.encoder(rows))
        require_finite(outputs)
        return outputs

    def answer(self, decoder: OutputDecoder, bounds: Rows, rows: Rows) -> Answers:
        """Return the answers to an attack's queries.

        A query that the model cannot answer, such as a negative number under a logarithm, is moved
        within `bounds`: the published minima and maxima.
        """
        if not len(rows):
            scored = decoder.api.output == "probabilities"
            return Answers(np.empty(0, np.int64), np.empty((0, len(decoder.classes))) if scored else None)
        failed = np.ones(len(rows), bool)
        with suppress(RowsRefused):
            outputs = self.source.run(self.encoder(rows))
            if not (failed := outputs.unanswered).any():
                return decoder.answers(outputs)
        within = np.fmin(np.fmax(rows, bounds[0]), bounds[1])
        moved = np.where(failed[:, None] & ~np.isnan(rows), within, rows)
        try:
            return decoder.answers(self.source.run(self.encoder(moved)))
        except RowsRefused as error:  # its detail may quote a real row
            raise RowsRefused(f"{error.cause} during an attack") from None

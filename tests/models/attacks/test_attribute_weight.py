from types import SimpleNamespace

import numpy as np

from auditor.models.attacks.attribute_inference.guessing import TRUST, _learnt_trust


def test_among_weights_that_guess_equally_well_the_model_gets_the_largest():
    rows = np.arange(400)
    truth = rows // 2 % 2
    people = SimpleNamespace(
        member=np.ones(len(rows), bool),
        persons=rows,
        folds=lambda *_: rows % 2,
        groupings=[SimpleNamespace(codes=np.zeros(len(rows), int))],
    )
    question = SimpleNamespace(people=people, truth=truth)
    weights = _learnt_trust(question, np.zeros((len(rows), 2)), np.eye(2)[truth])
    assert set(weights) == {max(TRUST)}

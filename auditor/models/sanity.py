"""Whether the model is fed as it was trained."""


def find_doubt(model, predictor, reading, graph, orders):
    return None

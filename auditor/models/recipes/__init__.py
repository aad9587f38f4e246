"""How a model was trained: the record, reading it from a graph, finding it by imitation, and fitting it."""

"""The steps of `load.py`: reading the tables, opening the source and probing the model."""

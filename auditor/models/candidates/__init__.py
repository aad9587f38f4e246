"""The candidates: the training and holdout rows in one pool, on which attacks about people are scored."""

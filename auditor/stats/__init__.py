"""Intervals and ROC curves: the statistics that all attacks share."""

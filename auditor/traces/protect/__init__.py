"""Embedding layers whose memory accesses do not depend on the ids: `auditor.protect`."""

"""Ready targets for `auditor demo`."""

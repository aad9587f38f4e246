"""The records that layers exchange, errors, and small tools that every layer uses."""

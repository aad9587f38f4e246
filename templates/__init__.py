"""Templates, styles and wording of the report."""

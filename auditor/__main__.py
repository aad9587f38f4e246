"""`python -m auditor` runs the command."""

from auditor.cli import main

main()

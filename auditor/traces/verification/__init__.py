"""Tests whether the reads that a trace records are oblivious: those of a linear scan, or of a tree ORAM."""

from __future__ import annotations

from typing import TYPE_CHECKING

from auditor.traces.verification.scan import find_scan, find_static_scan, verify_scan
from auditor.traces.verification.tree_oram import verify_tree_oram

if TYPE_CHECKING:
    from auditor.traces.engines import Engine
    from auditor.traces.io.recorded import Recorded
    from auditor.traces.trace import TableAccesses, Verification


def verify(engine: Engine, recorded: Recorded, name: str, table: TableAccesses) -> Verification | None:
    """Test a table's protection. None if it is only declared, or open and not scanned."""
    if table.spec.hides_rows:
        return None
    if table.spec.read_as == "static":
        return find_static_scan(engine, recorded, name)
    if not table.spec.physical:
        return find_scan(engine, recorded, name, table)
    if table.spec.protection == "oram":
        return verify_tree_oram(engine, recorded, name, table)
    return verify_scan(engine, recorded, name)

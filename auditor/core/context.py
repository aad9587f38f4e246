"""What a target file says for an impact assessment, and the audit cannot measure."""

from auditor.core.records import Record


class Context(Record):
    """Printed in the report as it is given. It changes no figure and no verdict."""

    purpose: str | None = None
    """What the system is for."""
    controller: str | None = None
    """The organisation that answers for it."""
    people: str | None = None
    """Whose data it holds."""
    special_categories: tuple[str, ...] | None = None
    """Those of the `sensitive` attributes that the law protects specially. Their findings come first."""
    observer: str | None = None
    """Who could watch it or query it."""
    release: str | None = None
    """The version or commit that was audited."""

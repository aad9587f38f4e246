"""The statistics and rows that a model target names, and how its keys refer to their features."""

from dataclasses import replace

from auditor.core.documents import suggestion
from auditor.core.errors import InputError, Problem, Problems
from auditor.core.names import fold
from auditor.models.data.features import Statistics
from auditor.models.data.statistics import read_statistics
from auditor.models.target import ModelTarget
from auditor.tables.sheets import Sheet, read_sheet


def read_tables(target: ModelTarget, problems: Problems) -> tuple[Statistics | None, dict[str, Sheet]]:
    """Return the statistics, and the holdout and training files by those names. Faults go to `problems`."""
    published, sheets = None, {}
    with problems.gather():
        published = _without_label(read_statistics(target.statistics), target.label)
    expected = [*(f.name for f in (published.features if published else ())), target.label or "label"]
    for name, source in (("holdout", target.holdout), ("training", target.training)):
        with problems.gather():
            if source is not None:
                sheets[name] = read_sheet(source, (name,), expected)
                if published and not any(sheets[name].has(feature.name) for feature in published.features):
                    raise sheets.pop(name).error("no line names the features of the statistics; add a header")
                for column in filter(None, (target.label, target.person)):
                    sheets[name].column(column)
    return published, sheets


def _without_label(statistics: Statistics, label: str | None) -> Statistics:
    features = tuple(f for f in statistics.features if not label or fold(f.name) != fold(label))
    if not features:
        raise InputError(Problem("lists no feature but the label", key=("statistics",)))
    return replace(statistics, features=features)


def sensitive_features(target: ModelTarget, statistics: Statistics) -> tuple[str, ...]:
    """Return the target's sensitive features as the statistics spell them."""
    names = [feature.name for feature in statistics.features]
    known = {fold(name): name for name in names} | {name: name for name in names}
    if unknown := [(at, name) for at, name in enumerate(target.sensitive) if fold(name) not in known]:
        cause = "'{}' is no feature of the model; {}"
        raise InputError(
            *(Problem(cause.format(n, suggestion(n, names)), key=("sensitive", at)) for at, n in unknown)
        )
    return tuple(dict.fromkeys(known.get(name) or known[fold(name)] for name in target.sensitive))


def unused_note(published: Statistics, statistics: Statistics) -> list[str]:
    """Return a note on the published features that the model does not take, if there are any."""
    taken = {feature.name for feature in statistics.features}
    unused = [feature.name for feature in published.features if feature.name not in taken]
    return [f"The model does not take these published features: {', '.join(unused)}."] if unused else []

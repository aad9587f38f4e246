"""What attacks and mitigations declare of themselves, as the templates look it up."""

from collections import defaultdict

from auditor.core.kinds import MetricSpec
from auditor.targets import attacks, kinds


def metric_specs() -> dict[str, MetricSpec]:
    """Return every metric by its name. Attacks that share a name mean the same by it."""
    return {metric.name: metric for attack in attacks().values() for metric in attack.metrics}


def mitigations_by_attack() -> dict[str, list[str]]:
    """Return the names of the mitigations for each attack, in the order in which a plan tries them."""
    found = defaultdict(list)
    for kind in kinds().values():
        for mitigation in kind.mitigations:
            for attack in mitigation.attacks:
                found[attack].append(mitigation.name)
    return dict(found)

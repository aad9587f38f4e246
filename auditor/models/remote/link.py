"""A deployed model during an audit: what it may be sent, what it was sent, and whether it stayed the same."""

from dataclasses import dataclass, replace

from auditor.core.measurements import Facts
from auditor.models.model import Model
from auditor.models.remote.allowance import rows_without_mitigations, shared_out
from auditor.models.remote.target import RemoteLimits
from auditor.models.sources.consistency import Canaries, Dependence, agree
from auditor.models.sources.metering import MeteredSource, replaced_error


@dataclass(frozen=True)
class Remote:
    """The link to an endpoint, or to a function that calls one."""

    source: MeteredSource
    limits: RemoteLimits
    canaries: Canaries
    address: str | None

    @property
    def facts(self) -> Facts:
        """Where the model is, and the most that a run sends to it."""
        assert self.source.latest
        return {
            "endpoint": self.address,
            "model_version": self.source.latest.version,
            "endpoint_outputs": ", ".join(self.source.latest.arrays) if self.address else None,
            "max_rows": self.limits.max_rows,
            "max_rows_without_mitigations": rows_without_mitigations(self.limits.max_rows),
            "max_requests": self.source.max_requests(self.limits.max_rows),
            **self.traffic,
        }

    @property
    def traffic(self) -> Facts:
        """What has been sent so far."""
        return {"rows_sent": self.source.rows_sent, "requests_sent": self.source.requests_sent}

    def finish(self) -> Facts:
        """Ask about the canaries once more, to notice a replaced model, and return all that was sent."""
        feeds, outputs = self.canaries.feeds, self.canaries.outputs
        if self.canaries.dependence is not Dependence.CHANCE and not agree(
            outputs, self.source.send(feeds).arrays
        ):
            raise replaced_error()
        return self.traffic


def with_attack_allowance(model: Model) -> Model:
    """Return the model with the rows that loading has left of any cap shared out between the attacks."""
    if (remote := model.remote) is None:
        return model
    source, allowance = remote.source, model.allowance
    left = rows_without_mitigations(remote.limits.max_rows) - source.rows_sent - source.reserved_rows
    left -= len(model.holdout.rows[: allowance.scoring]) if model.holdout else 0
    people = bool(model.training and model.holdout)
    allowance = shared_out(allowance, left, membership=people, attributes=people and bool(model.sensitive))
    return replace(model, allowance=allowance)

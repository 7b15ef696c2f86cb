"""Words for why Nomad's scheduler could not place a job."""

from collections.abc import Mapping
from typing import Any

from ebbtide.providers.nomad.job import NAME


def failure_in(result: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """The scheduler's metrics, if this evaluation or plan left the job without a place."""
    return (result.get("FailedTGAllocs") or {}).get(NAME)


def lacks_only_room(failure: Mapping[str, Any]) -> bool:
    return bool(failure["NodesExhausted"] or failure["QuotaExhausted"])


def explain(failure: Mapping[str, Any]) -> str:
    causes = [f"{name} exhausted on {_nodes(n)}" for name, n in sorted((failure["DimensionExhausted"] or {}).items())]
    causes += [f"{name!r} rules out {_nodes(n)}" for name, n in sorted((failure["ConstraintFiltered"] or {}).items())]
    causes += [f"quota reached: {name}" for name in failure["QuotaExhausted"] or []]
    if not failure["NodesEvaluated"]:
        causes, fix = ["no node is ready"], "Check nomad.datacenters and nomad.node_pool."
    elif lacks_only_room(failure):
        fix = "Add nodes, or check instance_types and nomad.mhz_per_cpu."
    else:
        fix = "Check that the nodes have nomad.driver, and the GPUs of instance_types."
    return f"Nomad cannot place it: {', '.join(causes) or 'no node fits'}. {fix}"


def _nodes(count: int) -> str:
    return "1 node" if count == 1 else f"{count} nodes"

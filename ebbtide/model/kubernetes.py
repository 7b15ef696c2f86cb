"""The settings of a Kubernetes pool."""

from typing import Any

from pydantic import Field

from ebbtide.model.fields import Duration, Section, Text


class Kubernetes(Section):
    namespace: Text | None = None
    image: Text | None = None
    ttl_after_finished: Duration | None = None
    pod_template: dict[str, Any] = Field(default_factory=dict)
    kubeconfig: Text | None = None
    context: Text | None = None

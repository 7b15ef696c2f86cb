"""A pool's configuration."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from ebbtide.errors import BadInput
from ebbtide.model.ec2 import Ec2
from ebbtide.model.fields import Count, Cpu, Duration, Name, Section, Size, Text
from ebbtide.model.job import JobSettings
from ebbtide.model.resources import Shape
from ebbtide.model.sim import Sim

BUILT_IN_PROVIDERS = {
    "local": "ebbtide.providers.local:LocalProvider",
    "sim": "ebbtide.providers.sim:SimProvider",
    "ec2": "ebbtide.providers.ec2:Ec2Provider",
}
#: The entry point group through which packages add others.
PROVIDER_GROUP = "ebbtide.providers"


class InstanceType(Section):
    name: Name
    cpu: Cpu
    memory: Size
    gpus: Count = 0
    price: Annotated[float, Field(ge=0)] | None = None

    @cached_property
    def shape(self) -> Shape:
        return Shape(self.cpu, self.memory, self.gpus)


class Pool(Section):
    provider: Name
    instance_types: Annotated[list[InstanceType], Field(min_length=1)]
    max_instances: Count = 100
    max_cpu: Cpu | None = None
    max_memory: Size | None = None
    max_gpus: Count | None = None
    min_idle: Count = 0
    max_jobs_per_instance: Annotated[Count, Field(ge=1)] | None = None
    defaults: JobSettings = Field(default_factory=JobSettings)
    shell: Annotated[list[Text], Field(min_length=1)] = Field(default_factory=lambda: ["sh", "-c"])
    setup: Text | None = None
    boot_timeout: Duration = 600
    idle_timeout: Duration = 60
    keep_failed: Duration = 0
    max_held: Count = 2
    lost_after: Duration = 120
    abandon_after: Duration = 1800
    kill_grace: Duration = 10
    ec2: Ec2 | None = None
    #: For a sim pool, and for any pool under `ebbtide simulate`.
    sim: Sim = Field(default_factory=Sim)
    #: The provider's own settings. Users write them under the provider's name.
    options: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def rearrange(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        provider = data.get("provider")
        return {"options" if key == provider and key not in cls.model_fields else key: data[key] for key in data}

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = [each.name for each in self.instance_types]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise BadInput(f"two types are named {name!r}; rename one", ["instance_types", index, "name"])
        if not self.launchable_types:
            raise BadInput("no type fits within max_cpu, max_memory and max_gpus; raise them", ["instance_types"])
        given = self.defaults.model_fields_set & {"cpu", "memory", "gpus"}
        if given and not any(self.defaults.shape.fits(each.shape) for each in self.launchable_types):
            raise BadInput(f"no instance type fits {self.defaults.shape}; ask for less", ["defaults"])
        if self.min_idle > self.max_instances:
            raise BadInput(f"this exceeds max_instances ({self.max_instances}); lower it", ["min_idle"])
        for field in ("boot_timeout", "lost_after", "abandon_after"):
            if getattr(self, field) < 1:
                raise BadInput("no instance could work with so little time; use 1s or more", [field])
        if self.kill_grace > 3600:
            raise BadInput("a job that must end cannot be given more than 1h; lower it", ["kill_grace"])
        if self.provider == "ec2" and not self.ec2:
            raise BadInput("this is required; add it with a region and an image_id", ["ec2"])
        if self.ec2 and self.provider not in ("ec2", "sim"):
            raise BadInput(f"the {self.provider} provider would ignore this; remove it", ["ec2"])
        if self.is_local and self.options:
            raise BadInput("the local provider has no settings of its own; remove them", ["local"])
        return self

    @property
    def is_local(self) -> bool:
        return self.provider == "local"

    @property
    def heartbeat(self) -> float:
        """How often agents report when nothing happens."""
        return min(10, self.lost_after / 4, self.abandon_after / 4)

    @cached_property
    def caps(self) -> dict[str, int]:
        """The limits that are set, by what they count."""
        caps = {"instances": self.max_instances, "cpu": self.max_cpu, "memory": self.max_memory, "gpus": self.max_gpus}
        return {name: cap for name, cap in caps.items() if cap is not None}

    @cached_property
    def launchable_types(self) -> list[InstanceType]:
        """The types of which one instance stays within the caps on CPU, memory and GPUs."""
        return [
            each
            for each in self.instance_types
            if all(amount <= self.caps.get(name, amount) for name, amount in each.shape._asdict().items())
        ]

"""The settings of an EC2 pool."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ebbtide.errors import BadInput
from ebbtide.model.config.capabilities import ProviderSettings
from ebbtide.model.config.older_clients import UNUSABLE_IMAGE
from ebbtide.model.fields import Size, Text, matching

TAG_PREFIX = "ebbtide:"
#: Before the name of a Systems Manager parameter that holds an image's id.
SSM_PREFIX = "resolve:ssm:"
_IMAGE = matching(rf"ami-\w+|{SSM_PREFIX}[\w./:-]+", f"ami-0123456789abcdef0 or {SSM_PREFIX}/PARAMETER")
_METADATA = "http://169.254.169.254"


def _tag_key(key: str) -> str:
    if not 0 < len(key) <= 127 or key.startswith(("aws:", TAG_PREFIX)):
        raise ValueError(f"a tag's key has 1 to 127 characters, and cannot start with aws: or {TAG_PREFIX}")
    return key


class Ec2(ProviderSettings):
    region: Annotated[Text, matching(r"[a-z]+(-[a-z]+)+-[0-9]+", "eu-west-1")]
    image_id: Annotated[Text, _IMAGE] | None = None
    subnets: list[Annotated[Text, matching(r"subnet-\w+", "subnet-0123abcd")]] = Field(default_factory=list)
    market: Literal["on-demand", "spot", "spot-first"] = "on-demand"
    security_groups: list[Annotated[Text, matching(r"sg-\w+", "sg-0123abcd")]] = Field(default_factory=list)
    public_ip: bool | None = None
    instance_profile: Text | None = None
    launch_template: Text | None = None
    key_name: Text | None = None
    disk: Size | None = None
    #: EC2 allows 50, and five are ours.
    tags: Annotated[
        dict[Annotated[Text, AfterValidator(_tag_key)], Annotated[Text, Field(max_length=256)]], Field(max_length=45)
    ] = Field(default_factory=dict)
    profile: Text | None = None
    metadata_endpoint: Annotated[Text, matching(r"http://[][\w.:-]+", _METADATA)] = _METADATA
    folder: Annotated[Text, matching(r"/[\w./-]+", "/var/lib/ebbtide")] = "/var/lib/ebbtide"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.image_id and not self.launch_template:
            raise BadInput("this is required unless a launch_template names the image; add it", ["image_id"])
        if self.public_ip is not None and self.launch_template:
            raise BadInput("this would replace the launch_template's interfaces; set it there instead", ["public_ip"])
        return self

    def placeholders(self, pool: Mapping[str, Any]) -> dict[str, Any]:
        if self.image_id and self.image_id.startswith(SSM_PREFIX):
            return {"ec2": {**pool["ec2"], "image_id": UNUSABLE_IMAGE}}
        return {}

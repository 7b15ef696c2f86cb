"""Builds the parameters of RunInstances."""

import math
import re
from typing import Any, NamedTuple

from ebbtide.model.config.ec2 import SSM_PREFIX, TAG_PREFIX, Ec2
from ebbtide.model.launch import Launch
from ebbtide.providers.base import Refused
from ebbtide.providers.ec2.api import Api
from ebbtide.providers.ec2.user_data import user_data

#: With 1, the metadata service's answers do not reach a container, so its job would not get the instance's role.
_HOP_LIMIT = 2


class Template(NamedTuple):
    #: For RunInstances. None if the pool has no launch template.
    reference: dict[str, str] | None
    data: dict[str, Any]


class Placement(NamedTuple):
    market: str
    #: None is the default network, or the launch template's.
    subnet: str | None


def placements(settings: Ec2) -> list[Placement]:
    """In the order in which they are tried."""
    markets = ["spot", "on-demand"] if settings.market == "spot-first" else [settings.market]
    subnets: list[str | None] = [*settings.subnets] or [None]
    return [Placement(market, subnet) for market in markets for subnet in subnets]


def _check_template(template: dict[str, Any]) -> None:
    if any(each.get("DeleteOnTermination") is False for each in template.get("NetworkInterfaces", ())):
        raise Refused("ec2.launch_template would leave network interfaces behind; set their DeleteOnTermination.")
    if template.get("InstanceMarketOptions"):
        raise Refused("ec2.launch_template sets a market; remove that from it, and use ec2.market.")


def read_template(api: Api, settings: Ec2) -> Template:
    if not (name := settings.launch_template):
        return Template(None, {})
    reference = {"LaunchTemplateId" if name.startswith("lt-") else "LaunchTemplateName": name}
    reply = api.call(
        "DescribeLaunchTemplateVersions", {**reference, "Versions": ["$Default"], "ResolveAlias": not settings.image_id}
    )
    [version] = reply["LaunchTemplateVersions"]
    _check_template(version["LaunchTemplateData"])
    # By number, so that a replay means the same.
    return Template({**reference, "Version": str(version["VersionNumber"])}, version["LaunchTemplateData"])


def _resolved(api: Api, image_id: str) -> str:
    """EC2 could do this itself, but then a replay might mean another image, and its disks would be unknown."""
    if not image_id.startswith(SSM_PREFIX):
        return image_id
    name = image_id.removeprefix(SSM_PREFIX)
    found = api.call("GetParameters", {"Names": [name]})["Parameters"]
    if not found:
        raise Refused(f"this account sees no Systems Manager parameter {name} in this region. Check ec2.image_id.")
    value: str = found[0]["Value"]
    if not re.fullmatch(r"ami-\w+", value):
        raise Refused(f"the Systems Manager parameter {name} does not hold an image's id. Check ec2.image_id.")
    return value


def read_image(api: Api, settings: Ec2, template: dict[str, Any]) -> dict[str, Any]:
    if not (named := settings.image_id or template.get("ImageId")):
        raise Refused("ec2.launch_template names no image. Add one to it, or set ec2.image_id.")
    image_id = _resolved(api, named)
    images: list[dict[str, Any]] = api.call("DescribeImages", {"ImageIds": [image_id]})["Images"]
    if not images:
        raise Refused(f"this account sees no image {image_id} in {settings.region}. Check ec2.image_id.")
    return images[0]


def machine_parameters(api: Api, settings: Ec2) -> dict[str, Any]:
    """The image, the template and the disks. Either of the first two could keep a volume after termination."""
    reference, template = read_template(api, settings)
    image = read_image(api, settings, template)
    parameters = {"LaunchTemplate": reference, "DisableApiTermination": False} if reference else {}
    hops = template.get("MetadataOptions", {}).get("HttpPutResponseHopLimit", _HOP_LIMIT)
    disks = [each["DeviceName"] for each in image.get("BlockDeviceMappings", ()) if "Ebs" in each]
    mappings: dict[str, dict[str, Any]] = {device: {"Ebs": {}} for device in disks}
    mappings |= {each["DeviceName"]: each for each in template.get("BlockDeviceMappings", ())}
    for device, mapping in mappings.items():
        mapping["DeviceName"] = device
        if "Ebs" in mapping:
            mapping["Ebs"]["DeleteOnTermination"] = True
            if settings.disk and device == image.get("RootDeviceName"):
                mapping["Ebs"]["VolumeSize"] = math.ceil(settings.disk / 2**30)
    return {
        **parameters,
        "ImageId": image["ImageId"],
        "BlockDeviceMappings": list(mappings.values()),
        "MetadataOptions": {"HttpTokens": "required", "HttpEndpoint": "enabled", "HttpPutResponseHopLimit": hops},
    }


def _network_parameters(settings: Ec2, subnet: str | None) -> dict[str, Any]:
    if settings.public_ip is None:
        return {"SubnetId": subnet, "SecurityGroupIds": settings.security_groups}
    # Only an interface can choose its address, and EC2 then refuses a subnet or groups outside it.
    interface = {"DeviceIndex": 0, "AssociatePublicIpAddress": settings.public_ip, "DeleteOnTermination": True}
    place = {"SubnetId": subnet, "Groups": settings.security_groups}
    return {"NetworkInterfaces": [interface | {name: value for name, value in place.items() if value}]}


def launch_parameters(launch: Launch, settings: Ec2, placement: Placement) -> dict[str, Any]:
    spot = placement.market == "spot"
    ours = {
        "deployment": launch.owner.deployment,
        "store": launch.owner.store_id,
        "pool": launch.pool,
        "launch": launch.id,
    }
    tags = {"Name": f"ebbtide {launch.owner.deployment} {launch.pool}", **settings.tags}
    tags |= {TAG_PREFIX + name: value for name, value in ours.items()}
    tagged = ["instance", "volume", "network-interface", *(["spot-instances-request"] if spot else [])]
    profile = settings.instance_profile
    parameters = {
        "ClientToken": launch.key,
        "InstanceType": launch.type.name,
        "MinCount": 1,
        "MaxCount": launch.count,
        "UserData": user_data(
            {**launch.boot, "ec2_metadata": settings.metadata_endpoint, "spot": spot}, settings.folder
        ),
        "InstanceInitiatedShutdownBehavior": "terminate",
        "TagSpecifications": [
            {"ResourceType": kind, "Tags": [{"Key": key, "Value": value} for key, value in tags.items()]}
            for kind in tagged
        ],
        **_network_parameters(settings, placement.subnet),
        "KeyName": settings.key_name,
        "IamInstanceProfile": profile and {"Arn" if profile.startswith("arn:") else "Name": profile},
        "InstanceMarketOptions": spot
        and {
            "MarketType": "spot",
            "SpotOptions": {"SpotInstanceType": "one-time", "InstanceInterruptionBehavior": "terminate"},
        },
    }
    return {name: value for name, value in parameters.items() if value}

"""The shape of our requests, as an independent implementation of EC2 reads them."""

import base64

import pytest


@pytest.mark.parametrize("from_template", [False, True])
def test_every_setting_arrives_and_the_volumes_go_with_the_instance(rig, ec2, moto, from_template):
    client, name = moto.client("ec2"), f"test-{from_template}"
    image = client.describe_images(Owners=["amazon"])["Images"][0]
    subnet = client.describe_subnets()["Subnets"][0]["SubnetId"]
    group = client.create_security_group(GroupName=name, Description=name)["GroupId"]
    client.create_key_pair(KeyName=name)
    moto.client("iam").create_instance_profile(InstanceProfileName=name)
    kept = {"DeviceName": "/dev/sdz", "Ebs": {"VolumeSize": 7, "DeleteOnTermination": False}}
    client.create_launch_template(
        LaunchTemplateName=name,
        LaunchTemplateData={"ImageId": image["ImageId"], "BlockDeviceMappings": [kept], "DisableApiTermination": True},
    )
    settings = {"image_id": None, "launch_template": name} if from_template else {"image_id": image["ImageId"]}
    settings |= {"subnets": [subnet], "security_groups": [group], "key_name": name, "instance_profile": name}
    rig.configure(
        ec2.pool(**settings, disk="50Gi", tags={"team": "a b&c"}, market="spot" if from_template else "on-demand")
    )
    jobs = rig.submit()
    rig.settle()

    [record] = rig.instances()
    assert record.state == "booting", record.message
    [instance] = client.describe_instances(InstanceIds=[record.provider_id])["Reservations"][0]["Instances"]
    assert (instance["SubnetId"], instance["KeyName"], instance["InstanceType"]) == (subnet, name, "t3.small")
    assert (instance["SecurityGroups"][0]["GroupId"], instance["MetadataOptions"]["HttpTokens"]) == (group, "required")
    assert instance["IamInstanceProfile"]["Arn"].endswith(name)
    assert instance.get("InstanceLifecycle") == ("spot" if from_template else None)
    tags = {tag["Key"]: tag["Value"] for tag in instance["Tags"]}
    assert (tags["team"], tags["ebbtide:deployment"], tags["ebbtide:store"]) == ("a b&c", "test", rig.owner().store_id)
    user_data = client.describe_instance_attribute(InstanceId=record.provider_id, Attribute="userData")["UserData"]
    assert base64.b64decode(user_data["Value"]).startswith(b"#!/bin/sh\n")
    ours = [{"Name": "tag:ebbtide:launch", "Values": [tags["ebbtide:launch"]]}]
    assert {each["Size"] for each in client.describe_volumes(Filters=ours)["Volumes"]} == (
        {50, 7} if from_template else {50}
    )

    rig.run_step("reconcile", "default")
    rig.store.jobs.cancel(jobs)
    rig.store.instances.operate("terminate", [record.id])
    rig.advance(6)
    assert (rig.pool()["instances"], rig.problems(), client.describe_volumes(Filters=ours)["Volumes"]) == (0, {}, [])


@pytest.mark.parametrize("public_ip", [False, True])
def test_public_ip_overrides_the_subnet(rig, ec2, moto, public_ip):
    client, name = moto.client("ec2"), f"public-{public_ip}"
    vpc = client.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    subnet = client.create_subnet(VpcId=vpc, CidrBlock="10.9.0.0/24")["Subnet"]["SubnetId"]
    client.modify_subnet_attribute(SubnetId=subnet, MapPublicIpOnLaunch={"Value": not public_ip})
    group = client.create_security_group(GroupName=name, Description=name, VpcId=vpc)["GroupId"]
    image = client.describe_images(Owners=["amazon"])["Images"][0]["ImageId"]
    rig.configure(ec2.pool(image_id=image, disk="8Gi", subnets=[subnet], security_groups=[group], public_ip=public_ip))
    jobs = rig.submit()
    rig.settle()

    [record] = rig.instances()
    [instance] = client.describe_instances(InstanceIds=[record.provider_id])["Reservations"][0]["Instances"]
    [interface] = instance["NetworkInterfaces"]
    assert (interface["SubnetId"], interface["Groups"][0]["GroupId"]) == (subnet, group)
    assert ("PublicIpAddress" in instance) == public_ip

    rig.store.jobs.cancel(jobs)
    rig.store.instances.operate("terminate", [record.id])
    rig.advance(6)
    assert rig.pool()["instances"] == 0


@pytest.mark.parametrize(
    ("data", "fix"),
    [
        ({"NetworkInterfaces": [{"DeviceIndex": 0, "DeleteOnTermination": False}]}, "DeleteOnTermination"),
        ({"InstanceMarketOptions": {"MarketType": "spot"}}, "ec2.market"),
    ],
)
def test_a_template_that_would_leak_is_refused(rig, ec2, moto, data, fix):
    moto.client("ec2").create_launch_template(LaunchTemplateName=fix, LaunchTemplateData=data)
    rig.configure(ec2.pool(launch_template=fix))
    [job] = rig.submit()
    assert rig.why(job) == ("queued", "launch_failed")
    assert fix in rig.job(job).message

"""Launching through real boto3, in virtual time."""

from collections import Counter

import pytest

from tests.support.ec2 import Refusal

THROTTLED = Refusal("RequestLimitExceeded", status=503)


def losing(action, times=1):
    left = iter(range(times))
    return lambda called: called != action or next(left, None) is None


def launches(ec2):
    return [request for action, _, request in ec2.region.calls if action == "RunInstances"]


def where(ec2):
    return Counter((each.market, each.request["SubnetId"]) for each in ec2.region.alive())


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_lost_request_or_reply_is_replayed_identically(rig, ec2, moment):
    ec2.region.lag = 100
    setattr(ec2, moment, losing("RunInstances", 2))
    rig.submit(3)
    rig.advance(10)
    assert (len(ec2.region.instances), rig.pool()["by_state"]["booting"]) == (3, 3)
    assert launches(ec2) == launches(ec2)[:1] * (3 if moment == "after" else 1)


def test_an_internal_error_is_no_refusal_and_botocore_does_not_retry(rig, ec2):
    ec2.region.refusals["RunInstances"] = [Refusal("InternalError", status=500), THROTTLED]
    rig.submit()
    rig.settle()
    assert len(launches(ec2)) == 1
    rig.advance(10)
    assert launches(ec2) == launches(ec2)[:1] * 3


def test_an_old_request_does_not_rely_on_its_token(rig, ec2):
    ec2.after, ec2.region.remembers_tokens = losing("RunInstances"), False
    ec2.region.capacity = {("on-demand", "subnet-a"): 2}
    rig.submit(3)
    rig.settle()
    rig.now += 3600
    rig.run_step("provision", "default")
    assert (len(launches(ec2)), rig.pool()["by_state"]["booting"]) == (1, 2)


def test_a_replay_for_an_instance_that_has_already_ended_launches_no_other(rig, ec2):
    ec2.after = losing("RunInstances")
    rig.submit()
    rig.settle()
    ec2.region.end(*ec2.region.alive(), "Client.VolumeLimitExceeded")
    rig.now += 3
    for step in ("provision", "reconcile"):
        rig.run_step(step, "default")
    assert len(ec2.region.instances) == 1
    assert "Client.VolumeLimitExceeded" in rig.problems()["boot_failed"]


def test_with_no_capacity_it_moves_through_subnets_and_markets_and_remembers(rig, ec2):
    rig.configure(ec2.pool(market="spot-first"))
    ec2.region.capacity = {("spot", "subnet-a"): 0, ("spot", "subnet-b"): 2, ("on-demand", "subnet-a"): 3}
    rig.submit(9)
    rig.advance(4)
    assert where(ec2) == {("spot", "subnet-b"): 2, ("on-demand", "subnet-a"): 3, ("on-demand", "subnet-b"): 4}
    assert len({request["ClientToken"] for request in launches(ec2)}) == len(launches(ec2)) == 6
    rig.submit()
    rig.advance(4)
    assert len(launches(ec2)) == 7
    ec2.region.capacity = {}
    rig.advance(180, step=30)
    rig.submit()
    rig.settle()
    assert where(ec2)["spot", "subnet-a"] == 1


def test_spot_never_falls_back_to_on_demand_but_to_another_type(rig, ec2):
    types = [{"name": name, "cpu": 1, "memory": "1Gi", "price": n} for n, name in enumerate(["cheap", "dear"], 1)]
    rig.configure(ec2.pool(market="spot") | {"instance_types": types})
    ec2.region.refusals["RunInstances"] = [Refusal("InsufficientInstanceCapacity", status=500)] * 2
    rig.submit()
    rig.settle()
    assert [(each.market, each.request["InstanceType"]) for each in ec2.region.alive()] == [("spot", "dear")]


@pytest.mark.parametrize("market", ["on-demand", "spot-first"])
def test_a_quota_that_refuses_a_batch_still_gives_what_fits(rig, ec2, market):
    rig.configure(ec2.pool(market=market))
    ec2.region.quota = {"on-demand": 13, "spot": 6}
    ids = rig.submit(40)
    rig.advance(60)
    assert Counter(each.market for each in ec2.region.alive()) == {"on-demand": 13} | (
        {"spot": 6} if market != "on-demand" else {}
    )
    assert rig.why(ids[-1]) == ("queued", "provider_quota")
    assert ec2.region.throttled == 0


@pytest.mark.parametrize(
    ("settings", "refusal", "words"),
    [
        ({"image_id": "ami-wrong"}, None, ["'[ami-wrong]' does not exist", "ec2.image_id"]),
        ({"subnets": ["subnet-wrong"]}, None, ["'subnet-wrong' does not exist", "ec2.subnets"]),
        ({"profile": "wrong"}, None, ["(wrong) could not be found", "ec2.profile"]),
        ({}, Refusal("UnauthorizedOperation", "You may not", 403), ["You may not", "IAM policy"]),
        ({}, Refusal("InvalidParameterValue", "Invalid IAM Instance Profile name"), ["ec2.instance_profile"]),
    ],
)
def test_a_wrong_setting_is_named_on_the_pool_and_its_jobs_with_no_storm(rig, ec2, settings, refusal, words):
    rig.configure(ec2.pool(**settings))
    ec2.region.refusals["RunInstances"] = [refusal] * 100 if refusal else []
    ids = rig.submit(30)
    rig.advance(300, step=10)
    for text in (rig.job(ids[-1]).message, str(rig.problems().values())):
        assert all(word in text.replace("\\'", "'") for word in words), text
    assert max(ec2.region.count("RunInstances"), ec2.region.count("DescribeImages")) <= 10
    rig.configure(ec2.pool())


def test_the_limiter_keeps_two_pools_within_the_buckets_and_jobs_join_waiting_batches(rig, ec2):
    pool = ec2.pool() | {"max_instances": 200}
    rig.configure(pools={"default": pool, "other": pool})
    for n in range(100):
        rig.submit(pool=("default", "other")[n % 2])
        rig.advance(0.02)
    rig.advance(2, step=0.5)
    assert (len(ec2.region.instances), ec2.region.throttled) == (100, 0)
    assert len(launches(ec2)) <= 12


def test_throttling_slows_everyone_but_a_lone_retry_waits_only_for_its_backoff(rig, ec2):
    rig.configure(ec2.pool(), provision={"backoff": "1s", "backoff_max": "1s"})
    ec2.region.refusals["RunInstances"] = [THROTTLED] * 8
    rig.submit()
    rig.advance(8, step=0.1)
    assert (len(launches(ec2)), len(ec2.region.instances)) == (9, 1)
    rig.advance(0.5)
    for _ in range(20):
        rig.submit()
        rig.advance(0.5)
    # At the documented rate each of the 20 would have had a call of its own.
    assert len(launches(ec2)) - 9 < 8
    rig.advance(20)
    assert len(ec2.region.instances) == 21


def test_a_worker_whose_file_lets_it_by_still_launches_nothing_for_an_unsafe_gateway(rig, ec2):
    rig.configure(ec2.pool(), gateway={"url": "http://gateway.invalid"})
    [job] = rig.submit()
    assert rig.why(job) == ("queued", "launch_failed")
    assert ("gateway.allow_http" in rig.job(job).message, launches(ec2)) == (True, [])


def test_a_launch_that_is_listed_in_part_is_replayed_not_topped_up(rig, ec2):
    ec2.after, ec2.region.lag = losing("RunInstances"), 100
    rig.submit(10)
    rig.settle()
    ec2.region.alive()[0].born -= 100
    rig.advance(4)
    assert (len(ec2.region.instances), rig.pool()["by_state"]["booting"]) == (10, 10)


def test_a_refused_replay_is_no_proof_while_the_listing_lags(rig, ec2):
    ec2.after, ec2.region.lag = losing("RunInstances"), 100
    rig.submit(4)
    rig.settle()
    ec2.region.refusals["RunInstances"] = [Refusal("InsufficientInstanceCapacity", status=500)] * 100
    rig.advance(200, step=10)
    assert {request["SubnetId"] for request in launches(ec2)} == {"subnet-a"}
    assert (len(ec2.region.instances), rig.pool()["by_state"]["booting"]) == (4, 4)


def test_a_launch_that_did_nothing_follows_a_corrected_configuration(rig, ec2):
    rig.configure(ec2.pool(instance_profile="wrong"))
    ec2.region.refusals["RunInstances"] = [Refusal("UnauthorizedOperation", "may not iam:PassRole", 403)]
    [job] = rig.submit()
    rig.settle()
    assert "ec2.instance_profile" in rig.job(job).message
    rig.configure(ec2.pool())
    rig.advance(4)
    assert ["IamInstanceProfile.Name" in request for request in launches(ec2)] == [True, False]


@pytest.mark.parametrize("wrong", ["subnet", "spot role"])
def test_one_wrong_placement_is_reported_and_blocks_no_other(rig, ec2, wrong):
    if wrong == "subnet":
        rig.configure(ec2.pool(subnets=["subnet-gone", "subnet-a"]))
    else:
        rig.configure(ec2.pool(market="spot-first"))
        ec2.region.refusals["RunInstances"] = [Refusal("AuthFailure.ServiceLinkedRoleCreationNotPermitted")]
    rig.submit()
    rig.settle()
    assert where(ec2) == {("on-demand", "subnet-a"): 1}
    assert ("ec2.subnets" if wrong == "subnet" else "create-service-linked-role") in rig.problems()["placement_failed"]

import json

from tests.support.ec2 import StandIn
from tests.support.servers import free_port
from tests.support.waiting import until


def problems(deployment, code=1, **options):
    found = json.loads(deployment.cli("doctor", "--json", code=code, **options).stdout)
    return "\n".join(f"{each['subject']}: {each['message']}" for each in found if each["level"] == "problem")


def test_doctor_names_each_fix(deployment):
    deployment.configure()
    deployment.start("worker", "worker", "--queues", "schedule,provision,stages,sweeps,submit")
    until(lambda: deployment.store.pools.status().has("worker"))
    redis = deployment.store.connection.redis
    redis.config_set("maxmemory-policy", "allkeys-lru")
    found = problems(deployment)
    for fix in (
        "maxmemory-policy noeviction",
        "`ebbtide beat`",
        "`ebbtide worker --queues teardown`",
        "Start `ebbtide gateway`",
    ):
        assert fix in found
    assert "no beat on this host" in deployment.cli("health", "beat", code=125).stderr

    redis.config_set("maxmemory-policy", "noeviction")
    for name in ("beat", "gateway", "worker2"):
        deployment.start(name)
    until(lambda: not deployment.store.pools.status().problems())
    assert problems(deployment, 0) == ""

    found = problems(deployment, env={"EBBTIDE_REDIS_URL": f"redis://127.0.0.1:{free_port()}"})
    assert "redis: cannot reach Redis" in found and "check redis_url" in found
    deployment.configure(gateway={"url": f"http://127.0.0.1:{free_port()}"})
    assert "gateway: Agents dial" in problems(deployment) and "gateway.url" in problems(deployment)


def test_doctor_names_missing_provider_access(deployment):
    stand_in = StandIn()
    try:
        deployment.configure(stand_in.pool())
        deployment.env |= stand_in.environment
        assert "pool default" not in problems(deployment)
        found = problems(deployment, env={"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""})
        assert "pool default: " in found and "credentials" in found
    finally:
        stand_in.close()

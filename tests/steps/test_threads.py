"""How a worker's threads are shared."""

import threading
from concurrent.futures import ThreadPoolExecutor

from celery import Celery

from ebbtide.tasks.registry import Registry
from tests.support.deployment import SMALL
from tests.support.waiting import until


def test_one_pools_timers_leave_threads_for_anothers(rig):
    pool = {"provider": "cloud", "instance_types": [SMALL]}
    rig.configure(pools={"default": pool, "busy": pool})
    app, fired, may_end = Celery(set_as_current=False), [], threading.Event()

    def fire(runtime, name):
        fired.append(name)
        if name == "busy":
            may_end.wait()

    Registry(app, rig.runtime, rig.config).add("stages", fire)
    run = app.tasks["ebbtide.stages"].run
    with ThreadPoolExecutor(8) as threads:
        try:
            calls = [threads.submit(run, name) for name in ["busy"] * 50 + ["default"]]
            until(lambda: sum(call.done() for call in calls) == 47 and len(fired) == 5)
            assert sorted(fired) == ["busy"] * 4 + ["default"]
            assert not rig.redis.hexists(rig.key("wakes"), "stages:busy")
        finally:
            may_end.set()
    assert rig.redis.hexists(rig.key("wakes"), "stages:busy")

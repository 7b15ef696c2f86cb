"""What the console says when something is wrong, and what one can do about it there."""

import json
import re
import time

import pytest

from ebbtide.store.schema.keys import Key
from tests.console.driver import DESKTOP, PHONE
from tests.support.ec2 import Refusal
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("console")

# For each of some minutes ago, whether the first chart has a colour there. Its axes are grey.
_IS_DRAWN = """
    const [canvas, area] = [document.querySelector("canvas"), document.querySelector(".u-over")];
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d", {willReadFrequently: true});
    copy.drawImage(canvas, 0, 0);
    return arguments[0].map((minutes) => {
        const x = area.offsetLeft + area.offsetWidth * (1 - minutes / 60);
        const {data} = copy.getImageData(x, 0, 1, canvas.height);
        return data.some((red, at) => at % 4 === 0 && data[at + 3] > 50 && red > data[at + 2] + 50);
    });
"""


def override(console, pool, **limits):
    console.go("")
    console.click(f"Limit {pool}")
    for name, value in limits.items():
        console.type(name, str(value))
    console.confirm("Override")


def reset(console, pool):
    console.go("")
    console.click(f"Reset {pool}")
    console.confirm("Reset")


def empty(served, pool):
    served.store.instances.operate("terminate", [each.id for each in served.instances() if each.pool == pool])
    until(lambda: not served.pool(pool)["instances"])


@pytest.mark.timeout(400)
def test_among_258_instances_the_stuck_and_the_held_come_first_and_each_has_a_page(console, served, ec2):
    override(console, "cloud", min_idle=3)
    override(console, "fleet", min_idle=255)
    until(lambda: served.pool("cloud")["by_state"]["booting"] == 3 and served.pool("fleet")["by_state"]["idle"] == 255)
    for machine in ec2.region.alive():
        machine.protected = True
    stuck, fleet = ([each.id for each in served.store.instances.find() if each.pool == p] for p in ("cloud", "fleet"))
    served.store.pools.override("cloud", {"min_idle": 0})
    served.store.instances.operate("terminate", stuck)
    held = sorted(fleet)[-2:]
    for id_, width in zip(held, (DESKTOP, PHONE), strict=True):
        console.resize(width)
        console.go(f"instances/{id_}")
        console.click("Hold")
        console.type("duration", "soon\n")
        console.sees("not a duration", "dialog")
        console.type("duration", "30m")
        console.confirm("Hold")
        console.sees("held.*Held until")
    console.go("")
    console.sees("3 stuck in teardown", ".problems")
    assert "problem" in console.text(".health .bad")
    assert (console.overflowing(), console.violations()) == ([], [])
    console.click("See the instances")
    console.sees("^(stuck\n?){3}$", "td.state")
    console.click("Instances")
    console.sees("^(stuck\n){3}(held\n){2}", "td.state")
    first = re.findall(r"in-\w+", console.text("td.first"))
    assert (set(first[:3]), set(first[3:5]), console.overflowing()) == (set(stuck), set(held), [])
    console.find("td.first a").click()
    console.sees("stuck.*Teardown has failed.*OperationNotPermitted")

    console.go(f"instances/{held[0]}")
    console.click("Terminate")
    console.sees("start again elsewhere.*cancel it", "dialog")
    console.confirm("Go back")
    for action, state in (("Release", "idle"), ("Drain", "terminated")):
        console.click(action)
        console.confirm(action)
        console.sees(state, ".page-head")
    ec2.heal()
    for pool in ("cloud", "fleet"):
        reset(console, pool)
        empty(served, pool)
    console.sees("^Healthy$", ".health")


def test_refused_launches_turn_the_header_red_and_a_pause_and_an_override_show(console, served, ec2):
    ec2.region.refusals["RunInstances"] = [Refusal("InvalidAMIID.NotFound", "No such <b>image</b>")] * 1000
    job = served.client.submit("true", pool="cloud")
    console.go("")
    console.sees("cloud.*No such <b>image</b>", ".problems")
    assert "problem" in console.text(".health .bad")
    console.click("See the queue")
    console.sees(f"{job.id}.*queued.*No such <b>image</b>")

    override(console, "cloud", max_instances=0)
    console.click("Pause cloud")
    console.confirm("Pause")
    console.sees("cloud.*paused.max_instances overridden to 0", "table[aria-label=Pools]")
    assert (served.pool("cloud")["paused"], served.pool("cloud")["overrides"]) == (True, {"max_instances": 0})
    ec2.heal()
    console.click("Resume cloud")
    console.confirm("Resume")
    reset(console, "cloud")
    console.sees("^Healthy$", ".health")
    job.cancel()
    empty(served, "cloud")


def test_with_no_worker_it_says_so_once_and_old_samples_stay_where_they_belong(console, served):
    served.stop("worker")
    redis, history = served.store.connection.redis, served.store.connection.key(Key.history)
    ago = [*range(3000, 2400, -10), *range(1800, 1200, -10)]
    redis.delete(history)
    redis.rpush(history, *(json.dumps([int(time.time() - seconds) * 1000, 5, 0, 0]) for seconds in ago))
    console.go("")
    console.sees("^Not ready$", ".health")
    assert console.text().count("No worker") == 1
    console.wait(lambda: console.run(_IS_DRAWN, [55, 46, 36, 26, 10, 0.2]) == [False, True, False, True, False, False])
    served.start("worker")
    console.sees("^Healthy$", ".health")


def test_without_the_gateway_the_last_data_stays_and_is_marked_with_its_time(console, served):
    gate, opened = served.gate("outage")
    job = served.client.submit(f"echo before; {gate}; echo after")
    console.go(f"jobs/{job.id}")
    console.sees("running.*before", ".page-head, .terminal")
    served.stop("gateway")
    console.sees(r"last known data, from \d\d:\d\d:\d\d.*unreachable", ".outdated-notice")
    console.sees("There may be more", ".output")
    assert (console.text(".health"), console.text(".terminal")) == ("Not updating", "before")
    assert "running" in console.text("main.outdated")
    served.start("gateway")
    opened.touch()
    console.sees("succeeded.*before\nafter", ".page-head, .terminal")
    console.wait(lambda: not console.text(".outdated-notice"))

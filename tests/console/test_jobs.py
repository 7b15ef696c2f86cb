"""Finding jobs, reading one, and acting on it."""

import re
import shlex
from datetime import timedelta

import pytest
from selenium.webdriver import Keys

from tests.console.driver import DESKTOP, PHONE

pytestmark = pytest.mark.xdist_group("console")

_PIXELS_FROM_END = "const box = arguments[0]; return box.scrollHeight - box.scrollTop - box.clientHeight"


def ids_listed(console):
    return re.findall("[0-9a-f]{16}", console.text("td.first"))


def waiting(served, jobs):
    """Jobs that start nothing. The test cancels them."""
    return served.client.submit_many([{"command": "true", "start_at": timedelta(days=1)} | job for job in jobs])


def test_a_new_deployment_says_how_to_fill_each_page(console):
    assert "ebbtide submit" in console.while_empty["jobs"]
    assert "when jobs need them" in console.while_empty["instances"]
    assert "no price, in cloud, fleet" in console.while_empty["cost"]


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_search_filters_and_pages_are_kept_in_the_address(console, served, width):
    run = f"night-{width}"
    ids = [job.id for job in waiting(served, [{"name": f"{run}-{n:03}", "labels": {"run": run}} for n in range(120)])]
    served.store.jobs.cancel(ids[1:])
    console.resize(width)
    console.go("jobs")
    console.sees("Jobs", "h1")
    for text, found in {ids[7][:10]: [ids[7]], f"{run}-011".upper(): [ids[11]], f"run={run}": ids[:-51:-1]}.items():
        console.type("q", f"{text}\n")
        console.wait(lambda found=found: ids_listed(console) == found)
    console.click("Cancelled")
    console.wait(lambda: "state=" in console.address)
    console.click("Next page")
    console.wait(lambda: ids_listed(console) == ids[-51:-101:-1])
    console.browser.refresh()
    console.wait(lambda: ids_listed(console) == ids[-51:-101:-1])
    assert console.find("[name=q]").get_property("value") == f"run={run}"
    console.click("Queued")
    console.wait(lambda: ids_listed(console) == ids[:1])
    console.find("td.first a").click()
    console.click("Cancel")
    console.confirm("Go back")
    assert served.store.jobs.get(ids[0]).state == "queued"
    console.click("Cancel")
    console.confirm("Cancel the job")
    console.sees("cancelled", ".page-head")
    console.press(Keys.ESCAPE)
    console.sees("No job matches")


def test_focus_stays_on_a_row_while_jobs_arrive(console, served):
    first = waiting(served, [{"name": "focused"}])
    console.go("")
    console.sees("Overview", "h1")
    console.press("/", "focused\n")
    console.wait(lambda: ids_listed(console) == [first[0].id])
    while first[0].id not in console.text("a:focus"):
        console.press(Keys.TAB)
    later = waiting(served, [{"name": "focused"}] * 60)
    console.sees("The list has changed")
    assert first[0].id in console.text("a:focus")
    console.press(Keys.ESCAPE)
    console.wait(lambda: ids_listed(console)[0] == later[-1].id)
    served.store.jobs.cancel([job.id for job in first + later])


def test_a_job_shows_every_attempt_its_needs_its_command_and_its_exact_result(console, served):
    result = '{"id": 9007199254740993}'
    script = f"echo \"it's try $EBBTIDE_ATTEMPT\"; echo '{result}' > $EBBTIDE_RESULT; [ $EBBTIDE_ATTEMPT = 3 ]"
    job = served.client.submit(["sh", "-c", script], retries=2, cpu=0.5, memory="256Mi").wait(60)
    console.go(f"jobs/{job.id}")
    console.sees("attempt 3 of 3.*it's try 3", ".output")
    assert re.search("Pool\ndefault.*0.5 CPU, 256 MiB.*Peak memory.*Cost", console.text("dl"), re.DOTALL)
    assert shlex.split(console.text("[aria-label=Command] pre")) == ["sh", "-c", script]
    assert '"id": 9007199254740993' in console.text("[aria-label=Result]")
    assert re.search(f"Attempt 1.*{job.instance}.*code 1", console.text("table[aria-label=Attempts]"), re.DOTALL)
    console.click("Attempt 1")
    console.sees("attempt 1 of 3.*it's try 1", ".output")
    assert "try 3" not in console.text(".output")


def test_output_follows_keeps_a_selection_and_reads_as_in_a_terminal(console, served):
    (first, first_gate), (second, second_gate) = served.gate("first"), served.gate("second")
    bar = r"printf '\033[31mred\033[0m\n10%%\r50%%\r\342\234'"
    rest = r"printf '\223 done\033[K\nold\n\033[1A\033[2Knew\n'"
    job = served.client.submit(f"seq -f %0100g 3000; {bar}; {first}; {rest}; seq 50; {second}; echo last")
    console.wait(lambda: b"50%" in job.logs())
    console.go(f"jobs/{job.id}")
    console.sees("only the end.*03000\nred\n50%$", ".output")
    box, red = console.find(".terminal"), console.find(".terminal > :nth-last-child(2) span")
    assert red.value_of_css_property("color") != box.value_of_css_property("color")
    console.run("getSelection().selectAllChildren(arguments[0])", red)
    first_gate.touch()
    console.sees("\nred\n✓ done\nnew\n1\n.*\n50$", ".terminal")
    assert console.run("return String(getSelection())") == "red"
    assert console.run(_PIXELS_FROM_END, box) < 2
    console.run("arguments[0].scrollTop = 100", box)
    second_gate.touch()
    console.sees("last$", ".terminal")
    assert box.get_property("scrollTop") == 100
    whole = console.run("return (await fetch(arguments[0].href)).text()", console.has("Download log"))
    assert whole == job.logs().decode()


def test_a_slow_line_never_shows_another_job(console, served):
    one, other = (served.client.submit(f"echo {name}", name=name).wait(60) for name in ("apples", "pears"))
    console.go(f"jobs/{one.id}")
    console.sees("apples", ".terminal")
    console.browser.set_network_conditions(latency=700, throughput=10**6)
    try:
        console.click("Jobs")
        console.go(f"jobs/{other.id}")
        console.run("""
            window.seen = [];
            const note = () => seen.push(document.querySelector("main").innerText);
            new MutationObserver(note).observe(document.body, {subtree: true, childList: true, characterData: true});
            note();
        """)
        console.sees("pears", ".terminal")
    finally:
        console.browser.delete_network_conditions()
    assert [text for text in console.run("return seen") if "apples" in text or one.id in text] == []
    console.load("jobs/0123")
    console.sees("no job has the id '0123'")


def test_a_job_shows_what_it_waits_for_and_a_rerun_leads_to_the_new_job(console, served):
    gate, opened = served.gate("parent")
    parent = served.client.submit(f"{gate}; [ $EBBTIDE_MEMORY -gt 0 ]", name="parent")
    child = served.client.submit("true", after=[parent])
    console.go(f"jobs/{child.id}")
    console.sees(f"parent.*{parent.id}.*running", "[aria-label='Waits for']")
    console.find("[aria-label='Waits for'] a").click()
    opened.touch()
    console.click("Rerun")
    console.sees("as they were when first sent", "dialog")
    console.type("memory", "64Mi")
    console.confirm("Rerun")
    console.sees(f"succeeded.*64 MiB.*Rerun of\n{parent.id}")

"""Every page, with awkward text in it, at both widths and in both themes."""

import shlex

import pytest

from tests.console.driver import DESKTOP, PHONE

pytestmark = pytest.mark.xdist_group("console")

MARKUP = "<img src=x onerror=alert(1)><b>&amp;\"'"
LONG = "transcode-" * 19


@pytest.fixture(scope="module")
def pages(served):
    """Each address, with the text that it must show."""
    script = f"echo {shlex.quote(MARKUP)} | tee {shlex.quote(MARKUP)}.txt; echo {LONG * 3}; sleep 0.2; exit 1"
    fields = {"name": MARKUP, "labels": {"team": MARKUP, "<b>long": LONG}, "key": MARKUP, "retries": 1}
    fields["outputs"] = ["*.txt"]
    job = served.client.submit(["sh", "-c", script], **fields).wait(60)
    long = [served.client.submit("true", name=LONG + end).wait(60) for end in ("first-part", "other-part")]
    return {
        "": [MARKUP, "an hour now"],
        "jobs": [MARKUP, "first-part", "other-part"],
        f"jobs/{job.id}": [f"team={MARKUP}", f"{MARKUP}.txt", f"{MARKUP}\n{LONG}"],
        f"jobs/{long[0].id}": [f"{LONG}first-part", "It printed nothing."],
        "instances": ["Live"],
        f"instances/{job.instance}": ["36.00 an hour"],
        "cost": [MARKUP, "Booting", " of 1", " MiB"],
        "cost?by=label:team": [MARKUP, "No such label"],
    }


@pytest.mark.parametrize(("width", "theme"), [(DESKTOP, "light"), (PHONE, "dark")])
def test_text_stays_text_fits_the_screen_and_is_accessible(console, pages, width, theme):
    console.resize(width)
    console.use_theme(theme)
    for address, texts in pages.items():
        console.go(address)
        for text in texts:
            console.shows(text)
        assert console.run("return document.querySelectorAll('main img, main b').length") == 0
        assert (address, console.overflowing(), console.violations()) == (address, [], [])


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_long_names_show_their_ends_and_states_are_whole(console, pages, width):
    console.resize(width)
    console.go("jobs?q=transcode-transcode-")
    console.shows("other-part")
    unclipped = """
        return [...document.querySelectorAll(arguments[0])].filter((each) => {
            const {right, top, height} = each.getBoundingClientRect();
            const isOnTop = document.elementFromPoint(right - 4, top + height / 2) === each;
            return isOnTop && each.scrollWidth <= each.offsetWidth;
        }).map((each) => each.innerText);
    """
    assert [end[-10:] for end in console.run(unclipped, "td .name > :last-child")[:2]] == ["other-part", "first-part"]
    assert console.run(unclipped, "td .badge")[:2] == ["succeeded"] * 2

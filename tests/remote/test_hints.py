"""What the command line says after the mistakes of a first day."""

import pytest

from ebbtide import Client, NotFound
from ebbtide.errors import BadInput
from tests.remote.test_both_ways import command

pytestmark = pytest.mark.xdist_group("remote")


@pytest.mark.usefixtures("way")
@pytest.mark.parametrize("verb", ["logs", "describe", "fetch", "rerun", "cancel"])
def test_a_name_in_the_place_of_an_id_is_told_how_to_find_the_id(verb):
    kind, message = command(verb, "train")
    assert (kind, "`ebbtide ps -a --name NAME`" in message) == (NotFound, True)
    assert "--name" not in command(verb, "0123456789abcdef")[1]


def test_an_empty_list_points_to_the_finished_jobs_and_a_rerun_says_that_it_uploads_nothing(way):
    name = f"hinted-{way['cwd'].name}"
    with Client() as client:
        for job in client.submit_many([{"command": "true", "pool": "closed", "name": name, "count": 2}]):
            job.cancel()
    assert "Add -a" in command("ps", "--name", name)[2]
    assert command("ps", "--json", "--name", name)[2] == ""
    _, listed, noted = command("ps", "-a", "--name", name)
    assert (listed.count(name), noted) == (2, "")
    _, ids, noted = command("rerun", "--name", name)
    command("cancel", *ids.split())
    assert "Jobs queued: 2. Any uploads are as first sent" in noted


@pytest.mark.parametrize("words", ["-A shop worker -l info", "worker -A shop", "worker -Q heavy --app=shop"])
def test_celerys_word_order_is_answered_with_up(words):
    kind, message = command(*words.split())
    assert (kind, "`ebbtide up -A APP`" in message) == (BadInput, True)

"""What the command line says after the mistakes of a first day."""

import pytest

from ebbtide import NotFound
from tests.remote.test_both_ways import command

pytestmark = pytest.mark.xdist_group("remote")


@pytest.mark.usefixtures("way")
@pytest.mark.parametrize("verb", ["logs", "describe", "fetch", "rerun", "cancel"])
def test_a_name_in_the_place_of_an_id_is_told_how_to_find_the_id(verb):
    kind, message = command(verb, "train")
    assert (kind, "`ebbtide ps -a --name NAME`" in message) == (NotFound, True)
    assert "--name" not in command(verb, "0123456789abcdef")[1]

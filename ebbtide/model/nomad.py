"""The settings of a Nomad pool."""

from ebbtide.model.addresses import HttpUrl
from ebbtide.model.fields import Section


class Nomad(Section):
    address: HttpUrl = "http://127.0.0.1:4646"

"""Keeps a provider from launching agents that could not safely reach their gateway."""

from ebbtide.errors import BadInput
from ebbtide.model.config.addresses import check_gateway
from ebbtide.model.launch import Launch
from ebbtide.providers.base import Refused


def require_safe_gateway(launch: Launch, provider: str, endpoint: str) -> None:
    try:
        check_gateway(str(launch.boot["gateway"]), launch.allow_http, provider, endpoint)
    except BadInput as error:
        raise Refused(str(error)) from None

"""Opens a connection to an application's broker."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from kombu import Connection

from ebbtide.apps.brokers.internals import tolerant_frame_handler
from ebbtide.model.config.broker import Broker, BrokerTls

#: Seconds for which a broker may stay silent.
TIMEOUT = 10
_VERIFY = {"none": ssl.CERT_NONE, "optional": ssl.CERT_OPTIONAL, "required": ssl.CERT_REQUIRED}


def _redis_tls(tls: BrokerTls) -> dict[str, Any]:
    given = tls.model_dump(include={"ca_certs", "certfile", "keyfile", "check_hostname"}, exclude_none=True)
    return {f"ssl_{name}": value for name, value in (given | {"cert_reqs": _VERIFY[tls.cert_reqs]}).items()}


def _amqp_tls(tls: BrokerTls) -> dict[str, Any]:
    given = tls.model_dump(include={"ca_certs", "certfile", "keyfile"}, exclude_none=True)
    if tls.cert_reqs != "none" and tls.check_hostname is not False:
        # Given None, kombu checks the certificate against the URL's host.
        given["server_hostname"] = tls.server_hostname
    return given | {"cert_reqs": _VERIFY[tls.cert_reqs]}


def _redis_settings(broker: Broker) -> dict[str, Any]:
    options, timeouts = broker.broker_transport_options, {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT}
    sentinels = options.sentinel_kwargs
    return {
        "ssl": broker.broker_use_ssl and _redis_tls(broker.broker_use_ssl),
        "transport_options": {
            **options.model_dump(),
            **timeouts,
            "sentinel_kwargs": {
                **timeouts,
                **sentinels.model_dump(include={"username", "password"}, exclude_none=True),
                **({"ssl": True, **_redis_tls(sentinels)} if sentinels.ssl else {}),
            },
            # Behind Sentinels, older releases of kombu broadcast on another channel.
            "sentinel_fanout_compat": True,
            # kombu reads only broadcasts for us, and must never restore what a stock worker holds.
            "ack_emulation": False,
            "health_check_interval": TIMEOUT,
            "max_connections": 2**16,
        },
    }


def _amqp_settings(broker: Broker) -> dict[str, Any]:
    return {
        "ssl": broker.broker_use_ssl and _amqp_tls(broker.broker_use_ssl),
        "heartbeat": 3 * TIMEOUT,
        "transport_options": {
            "read_timeout": TIMEOUT,
            "write_timeout": TIMEOUT,
            "frame_handler": tolerant_frame_handler,
        },
    }


@contextmanager
def connected(broker: Broker) -> Iterator[Any]:
    """A kombu connection to the first of the URLs that answers."""
    settings = _redis_settings(broker) if broker.uses_redis else _amqp_settings(broker)
    connection: Any = Connection(broker.broker_url, connect_timeout=TIMEOUT, **settings)
    try:
        connection.ensure_connection(max_retries=broker.broker_url.count(";"), interval_start=0, interval_step=0)
        yield connection
        connection.release()
    finally:
        # After an error, a polite close could wait for a broker that is gone.
        # A `socket_timeout` here would become the whole process's default, and stay if two threads overlapped.
        with suppress(Exception):
            connection.collect()

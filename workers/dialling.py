"""Dials the gateway as an agent would: with no proxy, and trusting the same CA."""

import http.client
import json
import ssl
import urllib.request

from ebbtide.errors import ConfigError
from ebbtide.files.certificates import read_ca
from ebbtide.model.config import Gateway


def why_unreachable(gateway: Gateway, timeout: float) -> str | None:
    try:
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=read_ca(gateway.tls)))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
        with opener.open(f"{gateway.agent_url}/healthz", timeout=timeout) as response:
            if json.loads(response.read(100)) != {"ok": True}:
                raise ValueError
    except (OSError, http.client.HTTPException, ConfigError) as error:
        return str(getattr(error, "reason", error))
    except ValueError:
        return "something else answers there"
    return None

"""Requests to a gateway. It sends them again through a restart, and turns refusals into the service's errors."""

import json
import os
import re
import ssl
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPException, HTTPResponse
from typing import Any, Self
from urllib.parse import urlencode, urlsplit

from ebbtide.client.remote.connections import Connections, tls_context
from ebbtide.errors import BadInput, ConfigError, EbbtideError, Forbidden, Unavailable, Unreachable
from ebbtide.files.paths import expanded
from ebbtide.model.api import error_from_json
from ebbtide.model.text import escaped

#: Seconds for which an answer may take to begin, or stall, beyond any wait that was asked for.
_TIMEOUT = 60
#: Seconds for which a request is sent again. They are fewer until the gateway has answered, since the URL may be wrong.
_PATIENCE, _PATIENCE_AT_FIRST = 60, 10
_CHUNK_BYTES = 2**20


def as_body(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _setting(given: str | None, name: str) -> tuple[str, str]:
    """Its value, and what to call it in an error."""
    variable = f"EBBTIDE_{name.upper()}"
    return (os.environ.get(variable, "").strip(), variable) if given is None else (str(given).strip(), name)


def _is_gateway_url(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        return bool(re.fullmatch(r"(?i)https?://[!-~]+", url) and parts.hostname and parts.port != 0) and not (
            set(url) & set("@?#")
        )
    return False


class Gateway:
    def __init__(self, url: str, token: str, ca: str | None) -> None:
        self._url, self._token, self._ca = url, token, ca
        parts = urlsplit(url)
        self._prefix = f"{parts.path.rstrip('/')}/v1/"
        self._connections = Connections(parts, tls_context(ca) if parts.scheme == "https" else None)
        self.has_answered = False

    @classmethod
    def open(cls, url: str | None, token: str | None, ca: str | None) -> Self:
        (url, url_name), (token, token_name), (ca, ca_name) = map(_setting, (url, token, ca), ("url", "token", "ca"))
        # Neither is repeated in the message, since a wrong URL may hold a password.
        if not _is_gateway_url(url):
            raise ConfigError("expected a gateway's address, like https://ebbtide.example.com", source=url_name)
        if not re.fullmatch("[ -~\xa0-\xff]+", token):
            problem = "it has characters that no token has" if token else f"{url_name} needs a token"
            raise ConfigError(f"{problem}; `ebbtide token create` prints one", source=token_name)
        try:
            return cls(url, token, os.path.abspath(expanded(ca)) if ca else None)
        except OSError as error:
            raise ConfigError(
                f"cannot read a certificate from {ca} ({error}); name a PEM file", source=ca_name
            ) from None

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process connects anew."""
        return Gateway, (self._url, self._token, self._ca)

    def call(self, method: str, path: str, body: object = None, **query: object) -> Any:
        """The answer's JSON. The request must be harmless to repeat."""
        return self.insist(method, path, None if body is None else as_body(body), query)[1]

    def call_once(self, method: str, path: str, body: object = None) -> Any:
        """For a request whose repeat would be refused. A harmless one first waits for a gateway that is restarting."""
        self.call("GET", "session")
        return self.exchange(method, path, None if body is None else as_body(body), {})[1]

    def long_poll(self, method: str, path: str, body: object = None, **query: object) -> Any:
        """For a caller that asks again in any case, and has its own limit on an outage."""
        send = self.exchange if self.has_answered else self.insist
        return send(method, path, None if body is None else as_body(body), query)[1]

    def insist(
        self, method: str, path: str, body: bytes | None, query: Mapping[str, object], **options: Any
    ) -> tuple[int, Any]:
        """Repeats `exchange` for as long as a restart may take."""
        deadline, pause = None, 0.1
        while True:
            try:
                return self.exchange(method, path, body, query, **options)
            except Unreachable:
                deadline = deadline or time.monotonic() + (_PATIENCE if self.has_answered else _PATIENCE_AT_FIRST)
                if time.monotonic() > deadline:
                    raise
            time.sleep(pause)
            pause = min(2 * pause, 1)

    def exchange(
        self, method: str, path: str, body: Iterable[bytes] | bytes | None, query: Mapping[str, object], **options: Any
    ) -> tuple[int, Any]:
        """One try. Returns the answer's status and JSON."""
        with self.response(method, path, body, query, **options) as response:
            data = b"".join(self.chunks_of(response))
        try:
            return response.status, json.loads(data or "null")
        except ValueError:
            raise self._not_a_gateway(response) from None

    @contextmanager
    def response(
        self,
        method: str,
        path: str,
        body: Iterable[bytes] | bytes | None,
        query: Mapping[str, object],
        *,
        headers: Mapping[str, str] | None = None,
        timeout: float = _TIMEOUT,
    ) -> Iterator[HTTPResponse]:
        """A successful answer, whose body is yet to be read."""
        given = urlencode({name: value for name, value in query.items() if value is not None}, errors="replace")
        headers = {"Authorization": f"Bearer {self._token}", "User-Agent": "ebbtide", **(headers or {})}
        with ExitStack() as stack:
            with self._translated():
                connection = stack.enter_context(self._connections.one())
                connection.sock.settimeout(timeout)
                # A refusal can come before the body has been sent, and then says more than this error.
                with suppress(ConnectionError):
                    connection.request(method, self._prefix + path + (given and f"?{given}"), body, headers)
                response = connection.getresponse()
            if response.status >= 300:
                raise self._refusal(response)
            self.has_answered = True
            yield response
            if not response.isclosed():
                connection.close()

    def chunks_of(self, response: HTTPResponse) -> Iterator[bytes]:
        with self._translated():
            while chunk := response.read(_CHUNK_BYTES):
                yield chunk
            if response.length:
                raise ConnectionError("its answer was cut short")

    def close(self) -> None:
        self._connections.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            raise Unavailable(
                f"cannot trust the gateway at {self._url} ({error.verify_message}). "
                "If its CA is private, name that CA's PEM file in EBBTIDE_CA or `ca`."
            ) from None
        except (OSError, HTTPException) as error:
            cause = escaped(str(getattr(error, "strerror", None) or error)[:200])
            raise Unreachable(
                f"cannot reach the gateway at {self._url} ({cause}). Start it, or check the URL."
            ) from None

    def _refusal(self, response: HTTPResponse) -> EbbtideError:
        status, where = response.status, f"the gateway at {self._url}"
        try:
            body = json.loads(b"".join(self.chunks_of(response)))
            message = escaped(body["error"])
        except (ValueError, LookupError, TypeError, AttributeError):
            # From a proxy, which may answer in JSON of its own.
            body, message = None, f"{status} {escaped(response.reason)}"
        if body and (error := error_from_json(body)):
            return error
        if status in (429, 502, 503, 504):
            return Unreachable(f"{where} cannot serve us now: {message}")
        if body and status == 401:
            return Forbidden(f"{where} refused the token. It is wrong, expired or revoked; ask for another.")
        if status in (401, 403):
            return Forbidden(f"{where} refused us: {message}")
        if status == 413:
            return BadInput(f"{where} refused the request's size: {message}")
        if body and status in (404, 405, 422):
            return Unavailable(f"{where} does not know this request ({message}). Upgrade it, or check the URL's path.")
        return Unavailable(f"{where} answered: {message}") if body or status >= 500 else self._not_a_gateway(response)

    def _not_a_gateway(self, response: HTTPResponse) -> Unavailable:
        moved = response.getheader("Location")
        answer = f"redirects to {moved}" if moved else f"answered {response.status} {response.reason}, but not in JSON"
        return Unavailable(f"{self._url} {escaped(answer)}. Give the gateway's own URL.")

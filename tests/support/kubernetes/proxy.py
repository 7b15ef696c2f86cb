"""Stands between the provider and the API server, to count requests and to misbehave."""

import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.support.servers import free_port


def status(code, message, reason=""):
    return httpx.Response(code, content=json.dumps({"kind": "Status", "message": message, "reason": reason}))


class _Handler(BaseHTTPRequestHandler):
    def _forward(self):
        proxy = self.server.proxy
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {
            name: self.headers[name]
            for name in ("Authorization", "Accept", "Content-Type", "User-Agent")
            if name in self.headers
        }
        request = proxy.client.build_request(self.command, self.path, content=body, headers=headers)
        proxy.requests.append(request)
        response = proxy.handle(request, proxy.client.send)
        if response is not None:
            with suppress(OSError):
                self.send_response(response.status_code)
                self.send_header("Content-Length", response.extensions.get("promised", len(response.content)))
                self.end_headers()
                self.wfile.write(response.content)

    do_GET = do_POST = do_PATCH = do_DELETE = _forward

    def log_message(self, *_):
        pass


class Proxy:
    def __init__(self, cluster):
        trust = ssl.create_default_context(cafile=cluster.authority)
        self.client = httpx.Client(base_url=cluster.server, verify=trust, trust_env=False, timeout=60)
        self.requests = []
        self.heal()
        self._server = ThreadingHTTPServer(("127.0.0.1", free_port()), _Handler, bind_and_activate=False)
        self._server.proxy, self._server.request_queue_size = self, 200
        self._server.server_bind()
        self._server.server_activate()
        self.address = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def heal(self):
        #: Returns the response, or None to hang up. A response's `promised` extension is its declared length.
        self.handle = lambda request, send: send(request)

    def once(self, matches, handle):
        left = [handle]
        self.handle = lambda request, send: left.pop()(request, send) if left and matches(request) else send(request)

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self.client.close()

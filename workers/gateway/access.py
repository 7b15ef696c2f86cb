"""Who may use the API and the status page: whoever has the token, or has signed in with it."""

import hashlib
import hmac
import time
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ebbtide.workers.gateway.http import HttpError, bearer, read_body
from ebbtide.workers.gateway.page import login_form

_SESSION = 12 * 3600


def _same(given: str, expected: str) -> bool:
    """Digests have one length, so the time taken tells nothing."""
    return hmac.compare_digest(*(hashlib.sha256(each.encode(errors="replace")).digest() for each in (given, expected)))


class Guard:
    def __init__(self, app: ASGIApp, token: str, deployment: str) -> None:
        self._app, self._token = app, token
        self._cookie = f"ebbtide-{deployment}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        app = self._app
        if request.method == "POST" and scope["path"] == "/login":
            app = await self._sign_in(request)
        elif not self._admits(request):
            wants_page = scope["path"] == "/" or "text/html" in request.headers.get("accept", "")
            missing = HttpError(401, "send the token as `Authorization: Bearer TOKEN`; `ebbtide token` prints it")
            app = login_form() if wants_page else missing.response()
        await app(scope, receive, send)

    def _session(self, ends: str) -> str:
        """Any gateway with the token can check it, and it does not give the token away."""
        return f"{ends}.{hmac.new(self._token.encode(), f'session {ends}'.encode(), 'sha256').hexdigest()}"

    def _admits(self, request: Request) -> bool:
        if _same(bearer(request), self._token):
            return True
        # A cookie only reads, so no other site can make a browser change anything.
        cookie = request.cookies.get(self._cookie, "")
        ends = cookie.partition(".")[0]
        return request.method in ("GET", "HEAD") and _same(cookie, self._session(ends)) and int(ends) > time.time()

    async def _sign_in(self, request: Request) -> Response:
        form = parse_qs((await read_body(request, 8192)).decode(errors="replace"))
        if not _same(form.get("token", [""])[0].strip(), self._token):
            return login_form("That is not the token.")
        response = RedirectResponse("./", 303)
        secure = "https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto"))
        session = self._session(str(int(time.time()) + _SESSION))
        response.set_cookie(self._cookie, session, _SESSION, httponly=True, samesite="strict", secure=secure)
        return response

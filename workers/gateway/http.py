"""What all routes share: bounded bodies, bearer tokens and errors."""

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response


class HttpError(Exception):
    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        self.status, self.message, self.field = status, message, field

    @staticmethod
    async def handle(request: Request, error: Exception) -> Response:
        assert isinstance(error, HttpError)
        return error.response()

    def response(self) -> Response:
        body = {"error": self.message, "field": self.field}
        return JSONResponse(body, self.status, {"WWW-Authenticate": "Bearer"} if self.status == 401 else None)


async def read_body(request: Request, limit: int) -> bytearray:
    body = bytearray()
    try:
        async for part in request.stream():
            body += part
            if len(body) > limit:
                raise HttpError(413, f"the body is larger than {limit >> 10} KiB; pass large data in a file")
    except ClientDisconnect:
        raise HttpError(400, "the body was cut short") from None
    return body


def bearer(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""

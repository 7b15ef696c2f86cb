"""A web application that counts words in a job. From this folder, with a Redis running:

export EBBTIDE_REDIS_URL=redis://127.0.0.1:6379/0
ebbtide up & celery -A tasks worker & uvicorn app:app &
curl -iL -d 'the tide goes out' 127.0.0.1:8000/counts
"""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from ebbtide import AsyncClient, InvalidJob
from tasks import query

client = AsyncClient()


async def count(request: Request) -> Response:
    # The text travels in a variable, so the shell never reads it as code.
    text = (await request.body()).decode(errors="replace")
    try:
        job = await client.submit(
            'printf %s "$TEXT" | wc -w > "$EBBTIDE_RESULT"', env={"TEXT": text}, on_done="web.counted"
        )
    except InvalidJob as error:
        return JSONResponse({"error": str(error)}, 422)
    return RedirectResponse(f"/counts/{job.id}", 303)


def outcome(request: Request) -> Response:
    for (saved,) in query("SELECT outcome FROM counts WHERE id = ?", request.path_params["id"]):
        return Response(saved, media_type="application/json")
    return JSONResponse({"state": "pending"}, 202)


app = Starlette(routes=[Route("/counts", count, methods=["POST"]), Route("/counts/{id}", outcome)])

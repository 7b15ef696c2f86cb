"""A web application that counts words in a job. With Ebbtide installed, start each of these from this folder:

    export EBBTIDE_REDIS_URL=redis://127.0.0.1:6379/0    # a Redis of your own, which Celery shares
    ebbtide up
    celery -A tasks worker
    uvicorn app:app

Then post a text, and fetch the address that you get until the count is there:

    curl -d 'the tide goes out' 127.0.0.1:8000/counts
    curl 127.0.0.1:8000/counts/ID
"""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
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
    query("INSERT OR IGNORE INTO counts VALUES (?, ?)", job.id, '{"state": "pending"}')
    return JSONResponse({"address": f"/counts/{job.id}"}, 202)


def outcome(request: Request) -> Response:
    for (saved,) in query("SELECT outcome FROM counts WHERE id = ?", request.path_params["id"]):
        return Response(saved, media_type="application/json")
    return JSONResponse({"error": "there is no such count"}, 404)


app = Starlette(routes=[Route("/counts", count, methods=["POST"]), Route("/counts/{id}", outcome)])

"""The application's own Celery worker, which Ebbtide calls back. It does not import Ebbtide."""

import json
import os
import sqlite3
from contextlib import closing
from typing import Any

from celery import Celery

app = Celery(broker=os.environ["EBBTIDE_REDIS_URL"])


def query(statement: str, *values: str) -> list[Any]:
    with closing(sqlite3.connect("counts.db")) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS counts (id PRIMARY KEY, outcome)")
        return database.execute(statement, values).fetchall()


@app.task(name="web.counted", acks_late=True)
def counted(job: dict[str, Any]) -> None:
    # A callback can come twice, so it replaces the row.
    query("REPLACE INTO counts VALUES (?, ?)", job["id"], json.dumps({"state": job["state"], "words": job["result"]}))

"""The query parameters of the HTTP API."""

from typing import Annotated, Literal

from pydantic import Field

from ebbtide.model.fields import Section, Text


class _Page(Section):
    state: list[Text] = Field(default_factory=list, description="Only these states. Repeat it, or use commas.")
    pool: Text | None = None
    limit: Annotated[int, Field(ge=1, le=1000)] = 100


class InstancesQuery(_Page):
    cursor: Text = Field(default="", description="The `next` of the page before.")


class JobsQuery(_Page):
    label: list[Text] = Field(default_factory=list, description="K=V. A job must have each.")
    order: Literal["oldest", "newest"] = "oldest"
    cursor: Annotated[int, Field(ge=1, le=10**13)] | None = Field(
        default=None, description="The `next` of the page before."
    )


class LogsQuery(Section):
    stream: Literal["stdout", "stderr"] | None = None
    attempt: Annotated[int, Field(ge=1, le=10**9)] | None = Field(default=None, description="Default: the last.")
    tail: Annotated[int, Field(ge=1)] | None = Field(default=None, description="Only this many bytes from the end.")

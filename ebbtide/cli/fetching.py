"""Downloads a job's outputs, for `fetch` and at the end of `run`."""

from ebbtide.cli.transfers import Terminal
from ebbtide.client.transfers.base import amount, some
from ebbtide.client.transfers.fetching import Fetched, fetch_outputs
from ebbtide.service.interface import AnyService

_MAX_REPLACED_SHOWN = 100


def fetch_and_report(service: AnyService, job_id: str, folder: str, *, overwrite: bool) -> None:
    report_fetched(fetch_outputs(service.files, job_id, folder, overwrite=overwrite, reporter=Terminal()))


def report_fetched(fetched: Fetched) -> None:
    terminal, names = Terminal(), f": {some(fetched.paths)}" if fetched.paths else ""
    terminal.note(f"fetched {amount(len(fetched.paths), fetched.size)}{names}.")
    if fetched.replaced:
        terminal.note(f"replaced the different files that were there: {some(fetched.replaced, _MAX_REPLACED_SHOWN)}.")

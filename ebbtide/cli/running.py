"""`run`: submits jobs, follows them to their end, and gives the exit code."""

import os
import signal
import stat
from contextlib import ExitStack, suppress

from ebbtide.cli.display import note, write_output
from ebbtide.cli.job_request import JobRequest
from ebbtide.cli.queueing import deferred_signals
from ebbtide.cli.session import AnySession, Session, session
from ebbtide.errors import EbbtideError
from ebbtide.model.jobs.record import JobRecord
from ebbtide.service.interface import AnyService
from ebbtide.service.polling import OnPoll, every


def _deployment(opened: AnySession, stack: ExitStack) -> OnPoll:
    """Makes sure of a deployment until the stack closes, and returns what keeps it so."""
    if not (isinstance(opened, Session) and opened.loaded.embedded):
        return lambda: None
    from ebbtide.workers.reachability import check_gateway_url
    from ebbtide.workers.supervisor.lock import SupervisorLock

    opened.loaded.require("worker", "gateway")
    check_gateway_url(opened.loaded)
    lock = SupervisorLock(opened.loaded)
    stack.enter_context(lock.as_run(opened.store))
    return lambda: lock.ensure(opened.store)


def run(request: JobRequest) -> int:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with session() as opened, ExitStack() as stack:
        service, checked = opened.service, request.check(opened)
        if not request.is_one_job:
            from ebbtide.cli.batch_outputs import fetch_all
            from ebbtide.cli.batch_progress import BatchProgress

            # Entered first, so that it can also report the instances that go when the deployment ends.
            progress = stack.enter_context(BatchProgress(service, checked))
        keep_deployment = _deployment(opened, stack)
        ids = checked.ids
        try:
            queued: list[str] = []
            # A gateway would go on queueing a batch after the cancel had passed.
            with deferred_signals() as signals:
                for chunk in request.send(checked):
                    queued += chunk
                    if not request.is_one_job:
                        print("\n".join(chunk), flush=True)
                    if signals:
                        break
            if signals:
                raise KeyboardInterrupt
            ids = queued
            if not request.is_one_job:
                code = progress.follow(ids, every(1, keep_deployment))
                return code if fetch_all(service, progress.to_fetch) else 125
            return _stream(service, ids[0], keep_deployment)
        except (KeyboardInterrupt, OSError) as stop:
            _cancel(service, ids, quietly=isinstance(stop, OSError))
            if isinstance(stop, KeyboardInterrupt | BrokenPipeError):
                return 130 if isinstance(stop, KeyboardInterrupt) else 141
            raise


def _cancel(service: AnyService, ids: list[str], *, quietly: bool) -> None:
    stopping = service.jobs.cancel(ids, "`ebbtide run` was interrupted.")
    if not quietly:
        note(f"ebbtide: cancelling {len(stopping)} of {len(ids)} jobs. Press Ctrl-C again to stop waiting for that.")
    with suppress(KeyboardInterrupt):
        list(service.jobs.wait(stopping))


def _stream(service: AnyService, id_: str, keep_deployment: OnPoll) -> int:
    explained = set[tuple[int, str]]()

    def explain() -> None:
        keep_deployment()
        job = service.jobs.get(id_)
        waits = job.state == "queued" or (job.state == "starting" and job.reason != "claimed")
        if waits and (job.attempts, job.reason) not in explained:
            explained.add((job.attempts, job.reason))
            note(f"ebbtide: job {id_} is {job.state}. {job.message}")

    streams = write_output(service.jobs.follow(id_, 1, on_poll=every(1, explain)))
    job = next(service.jobs.wait([id_]))
    # Not `output_truncated`: that is about what is kept, and a reader that keeps up gets more.
    damaged_file = "gap" in streams and (_is_file(1) or ("stderr" in streams and _is_file(2)))
    # The message names any output that is missing or was left out.
    if job.reason != "exited" or job.result_dropped or damaged_file or "output" in job.message:
        note(f"ebbtide: job {id_} {job.state}. {job.message}")
    if not _fetch(service, job):
        return 125
    if damaged_file:
        note(
            "ebbtide: the saved output has a gap. Have the job write the file itself, as in "
            "`ebbtide run --shell 'COMMAND > FILE'`, with `--output FILE` to bring it back from another machine, "
            "or raise logs.max_per_attempt and logs.max_total."
        )
        return 125
    return _exit_code(job)


def _fetch(service: AnyService, job: JobRecord) -> bool:
    """Into the current folder, as if the command had run there. Returns False if that failed."""
    if job.outputs:
        from ebbtide.cli.fetching import fetch_and_report

        try:
            fetch_and_report(service, job.id, ".", overwrite=True)
        except EbbtideError as error:
            note(f"ebbtide: {str(error).rstrip('.')}. The outputs are kept: `ebbtide fetch {job.id} DIR`.")
            return False
    return True


def _is_file(descriptor: int) -> bool:
    try:
        return stat.S_ISREG(os.fstat(descriptor).st_mode)
    except OSError:
        return False


def _exit_code(job: JobRecord) -> int:
    if job.state == "succeeded":
        return 0
    if job.reason == "timed_out":
        return 124
    return job.exit_code or (1 if job.state == "cancelled" else 125)

"""The fields of what is stored as JSON. mypy holds the Python to them, and `make lint` the Lua.

Times and durations are milliseconds. Released clients read these records, so a field is never renamed or removed,
and a new one is optional. JSON from Lua has `{}` for an empty list.
"""

from typing import NotRequired, TypedDict


class Size(TypedDict):
    #: Thousandths of a CPU, bytes, and devices.
    cpu: int
    memory: int
    gpus: int


class Cause(TypedDict):
    reason: str
    message: str


class Outcome(Cause):
    """How a job ends."""

    state: str
    exit_code: NotRequired[int]
    result: NotRequired[str]
    result_dropped: NotRequired[bool]
    at: NotRequired[int]


class TaskEnd(TypedDict):
    """How a Celery task ended. The application's backend knows it."""

    state: str
    reason: str
    #: False if the attempt only found out what had become of an earlier one.
    ran: bool


class StoredOutputs(TypedDict):
    """The archive of an attempt's outputs."""

    #: Missing from an agent's report, which says that otherwise.
    attempt: NotRequired[str]
    sha256: str
    size: int
    #: JSON: the path and size of each file.
    listing: str


class StoredUpload(TypedDict):
    sha256: str
    size: int
    #: In the storage.
    name: str
    #: The callers that have sent it, among those that may use only their own.
    senders: dict[str, bool]
    #: The applications whose tasks may have it.
    apps: NotRequired[dict[str, bool]]
    #: Until then it waits for a job.
    kept_until: NotRequired[int]


class AttemptEnd(TypedDict):
    """How an attempt ended, as an agent or a provider reports it."""

    kind: str
    message: str
    ago: int
    #: Only while it is kept in an instance's record.
    at: NotRequired[int]
    exit_code: NotRequired[int]
    result: NotRequired[str]
    result_dropped: NotRequired[bool]
    folder: NotRequired[str]
    task: NotRequired[TaskEnd]
    returned: NotRequired[bool]
    outputs: NotRequired[StoredOutputs]
    outputs_complete: NotRequired[bool]
    peak_memory: NotRequired[int]
    cpu_seconds: NotRequired[float]
    out_of_memory: NotRequired[bool]


class StoredUsage(TypedDict):
    attempt: int
    peak_memory: int
    cpu_ms: int
    #: What it had asked for, if `memory_up_to` can change that.
    shape: NotRequired[str]


class TaskAction(TypedDict):
    task: str
    queue: NotRequired[str]


class StoredLog(TypedDict):
    #: All that the attempt wrote, and what Redis spends on the part that is kept.
    size: int
    kept: int
    #: The offset at which its start ends. What follows may be dropped.
    head: NotRequired[int]
    truncated: NotRequired[bool]


class StoredTask(TypedDict):
    """The Celery task that a job runs."""

    app: str
    #: The key of the application's `tasks` that its name matched, or "".
    rule: str
    #: A malformed message may have none.
    id: NotRequired[str]
    #: The newest job that had the same id and was unfinished when this one arrived.
    previous: NotRequired[str]
    head_size: int
    stamps: NotRequired[list[str]]
    expires_at: NotRequired[int]
    #: Why an earlier attempt was lost, and whether it then runs again even without `acks_late`.
    interrupted: NotRequired[str]
    rerun_anyway: NotRequired[bool]
    #: That attempt ran out of memory, and `memory_up_to` calls for another.
    outgrew_memory: NotRequired[bool]
    #: Its interpreter has told the backend how it ended. If not, `recorder` is the job that does.
    recorded: NotRequired[bool]
    recorder: NotRequired[str]
    #: Its end has had its effects.
    settled: NotRequired[bool]


class OwedOutcome(Cause):
    """How a task's job ended, which its application's backend does not know."""

    state: str
    began: bool


class Recording(TypedDict):
    """What a recorder tells an application's backend, and of which job."""

    job: str
    task: StoredTask
    outcome: OwedOutcome


class ImportFailure(TypedDict):
    message: str
    pool: str
    #: The one job that goes on trying.
    probe: str


class StoredApp(TypedDict):
    #: Its name.
    id: str
    events: NotRequired[bool]
    #: By rule.
    import_failures: dict[str, ImportFailure]
    #: While the gate looks at its tasks again: the pool whose agenda has the timer, and how far it has got.
    pool: str
    timers: NotRequired[dict[str, int]]
    review_cursor: NotRequired[str]


class StoredDelivery(TypedDict):
    """How far the call of a webhook has got."""

    id: str
    webhook: str
    stage: NotRequired[str]
    state: str
    tries: int
    #: Of the last try, or of the event until there is one.
    at: int
    message: str


class Subject(TypedDict):
    """What jobs and instances have in common."""

    id: str
    pool: str
    state: str
    #: These three are missing from a job that was only just submitted.
    reason: str
    message: str
    since: int
    #: The latest, oldest first.
    deliveries: NotRequired[list[StoredDelivery]]
    #: When each stage is due.
    timers: NotRequired[dict[str, int]]


class StoredParent(TypedDict):
    """A job or a group that another waits for."""

    id: str
    #: It need not succeed.
    any_end: NotRequired[bool]
    #: Where its outputs go, within the child's own folder in `inputs/`. For a group, how many folders that makes.
    folder: NotRequired[str]
    inputs: NotRequired[int]
    #: It has ended as it had to.
    met: NotRequired[bool]


class Dependent(TypedDict):
    """What jobs and groups have in common."""

    parents: NotRequired[list[StoredParent]]
    #: How many of them are not yet met.
    awaited: NotRequired[int]
    #: The job whose failure was the first cause of its own.
    blocked_by: NotRequired[str]
    has_children: NotRequired[bool]
    #: While its children hear of its end: the entry of the last that has.
    told: NotRequired[str]


class StoredGroup(Dependent):
    """Stands for its parents. `pipelines/lib/node.lua` says why."""

    id: str
    #: Whose agenda has its timer.
    pool: str
    #: One of a job's.
    state: str
    seq: int
    timers: NotRequired[dict[str, int]]


class StoredArray(TypedDict):
    turns_taken: int


class SubmittedJob(TypedDict):
    """A job's fields as they were submitted. `rerun` copies them."""

    name: NotRequired[str]
    labels: NotRequired[dict[str, str]]
    key: NotRequired[str]
    #: Of the submitted fields, to tell a repeat of `key` from a conflict.
    digest: NotRequired[str]
    #: MILLICPU:BYTES:GPUS
    shape: str
    threads: NotRequired[int]
    priority: int
    retries: int
    #: Exit codes and reasons.
    retry_on: NotRequired[list[str]]
    memory_up_to: NotRequired[int]
    max_interruptions: int
    delays: NotRequired[dict[str, int]]
    on_done: NotRequired[TaskAction]
    #: The abilities that its agent must have.
    needs: NotRequired[list[str]]
    #: The hashes of its uploads.
    uploads: NotRequired[list[str]]
    keeps_outputs: NotRequired[bool]
    #: The bytes that each of its orders carries, if they are many.
    size: NotRequired[int]
    start_at: NotRequired[int]
    #: Only on its way in, where it becomes `start_at` by the store's clock.
    start_in: NotRequired[int]
    task: NotRequired[StoredTask]
    recording: NotRequired[Recording]
    index: NotRequired[int]
    max_parallel: NotRequired[int]
    rerun_of: NotRequired[str]


class StoredJob(Subject, SubmittedJob, Dependent):
    seq: int
    submitted_at: int
    submitted_by: NotRequired[str]

    #: Why a queued job may not be placed yet. Only the gate sets it.
    waiting_for: NotRequired[str]
    attempts: int
    #: The id of its attempt, until that is known to be gone.
    attempt: NotRequired[str]
    instance: NotRequired[str]
    failures: NotRequired[int]
    interruptions: NotRequired[int]
    #: NAME@DIGEST of the image that it started in. Its reruns get the same, although the tag may move.
    pinned_image: NotRequired[str]
    #: What it becomes once its attempt is gone.
    stop: NotRequired[Outcome]
    #: The same, but the attempt is left to finish.
    stop_if_requeued: NotRequired[Outcome]
    started_at: NotRequired[int]
    finished_at: NotRequired[int]
    exit_code: NotRequired[int]
    result: NotRequired[str]
    result_dropped: NotRequired[bool]

    #: Of its latest attempts, oldest first.
    usage: NotRequired[list[StoredUsage]]
    #: Of its attempts that have ended. It is there from its first attempt on an instance with a price.
    cost: NotRequired[float]
    #: Only on its way out: that of its live attempt.
    running_cost: NotRequired[float]
    #: Those of the attempt that ended it.
    outputs: NotRequired[StoredOutputs]

    #: By the attempt's number.
    logs: NotRequired[dict[str, StoredLog]]
    #: What its logs take beyond their starts and ends.
    log_excess: NotRequired[int]
    followed_until: NotRequired[int]

    #: It has parents, children or a turn, and the end hook has not yet seen to them.
    linked: NotRequired[bool]
    #: With `max_parallel`: the id of its array's first job, and whether it is among those that may run.
    array: NotRequired[str]
    has_turn: NotRequired[bool]
    rerun_as: NotRequired[str]


class StoredAttempt(TypedDict):
    job: str
    shape: str
    devices: NotRequired[list[int]]
    #: It was handed out early and is not known to have begun. It may once fewer than this many run.
    slots: NotRequired[int]


class MeteredAttempt(TypedDict):
    job: str
    share: float
    #: So far, and how much of that is among the meter's charges or in the ledger.
    cost: float
    charged: float


class Charge(TypedDict):
    """For the jobs with one name and the same cost labels."""

    name: str
    labels: dict[str, str]
    #: `jobs`, `cost`, and what `usage_of` in meter.lua gives.
    sums: dict[str, float]


class StoredMeter(TypedDict):
    """What an instance has cost, up to `at` and within that hour, and is not in the ledger yet."""

    at: int
    boot: float
    idle: float
    attempts: dict[str, MeteredAttempt]
    charges: dict[str, Charge]
    #: Its launch took several calls, and no listing has said yet which of them worked.
    may_be_older: NotRequired[bool]


class StoredInstance(Subject):
    type: str
    size: Size
    price: NotRequired[float]
    billed_from: NotRequired[int]
    #: From its launch, if it has a price, until all of its cost is in the ledger.
    meter: NotRequired[StoredMeter]
    #: The numbers of its GPUs.
    devices: NotRequired[list[int]]
    launch: str
    #: The job that called for it. Another may run there in the end.
    for_job: NotRequired[str]
    provider_id: NotRequired[str]
    place: NotRequired[str]
    #: The id of the other store whose tag it carries.
    stray_of: NotRequired[str]
    created_at: int
    launched_at: NotRequired[int]
    terminated_at: NotRequired[int]
    #: When a complete listing first lacked it.
    missed_at: NotRequired[int]
    #: Why the provider cannot start it yet.
    obstacle: NotRequired[Cause]
    #: Why to retire it as soon as the outcome of its launch is known.
    doom: NotRequired[Cause]
    drain: NotRequired[Cause]

    ready: NotRequired[bool]
    #: By their id.
    attempts: dict[str, StoredAttempt]
    #: How many attempts it has had, and how many in a row it could not start.
    started: int
    faults: NotRequired[int]

    held_for: NotRequired[int]
    held_until: NotRequired[int]
    #: `keep_failed` or a stage holds it, not an operator.
    held_automatically: NotRequired[bool]
    job_folder: NotRequired[str]

    # Its agent.
    #: A hash.
    secret: NotRequired[str]
    abilities: NotRequired[dict[str, bool]]
    #: Tells one start of the agent from the next. `seq` counts its syncs.
    run: NotRequired[str]
    seq: NotRequired[int]
    address: NotRequired[str]
    workdir: NotRequired[str]
    setup_output: NotRequired[str]
    heard_at: NotRequired[int]
    #: Until then, its sync waits at a gateway.
    waits_until: NotRequired[int]
    #: The scripts in `sim/` play its agent.
    sim: NotRequired[bool]

    # With no agent.
    agentless: NotRequired[bool]
    #: It has passed `boot_timeout`.
    overdue: NotRequired[bool]
    #: How far its output has been saved.
    cursor: NotRequired[str]
    #: Kept here until the output is saved.
    ending: NotRequired[AttemptEnd]


class StoredLaunch(TypedDict):
    id: str
    pool: str
    type: str
    #: With which its agents join.
    token: str
    created_at: int
    instances: list[str]
    #: Those of them that have neither joined nor begun to leave.
    awaited: dict[str, bool]
    #: The provider ids that have been given a record.
    seen: dict[str, bool]
    at_most: NotRequired[int]
    #: The provider's request as JSON. A changed one gets a new revision, and so a new idempotency key.
    request: NotRequired[str]
    place: NotRequired[str]
    revision: int
    calls: NotRequired[int]
    #: The time of the last call that may have launched instances.
    unsure: NotRequired[int]


class StoredBackoff(Cause):
    """A type's failure to launch or boot."""

    failures: int
    at: int
    ends_at: int
    #: Only a boot ends it, not a launch.
    until_boot: NotRequired[bool]
    #: After a quota refusal. `control/quota.py` explains them.
    ceiling: NotRequired[int]
    futile_at: NotRequired[int]
    futile: NotRequired[bool]


class CostTable(TypedDict):
    #: Each has a charge's sums, and a type's also `boot` and `idle`.
    rows: dict[str, dict[str, float]]
    size: int
    #: Once it has been cut down: the sum of the rows that were dropped, and the rank of the dearest.
    other: NotRequired[dict[str, float]]
    head_start: NotRequired[float]


class StoredLedgerPage(TypedDict):
    #: By `type`, `name` and `label:NAME`.
    by: dict[str, CostTable]


class StoredLedger(TypedDict):
    #: When each page expires.
    pools: dict[str, dict[str, int]]


class StoredBudget(TypedDict):
    amount: float
    per: str


class StoredSpending(TypedDict):
    #: In the day, the week and the month of `at`, up to then.
    spent: dict[str, float]
    at: int
    #: The sum of the hourly prices since then.
    rate: float


class DescribedType(Size):
    """An instance type, as its provider describes it."""

    #: What is left of `memory` for the system and its jobs.
    usable_memory: int
    #: The fingerprint of the configuration for which the provider was asked.
    as_of: str


class StoredPool(TypedDict):
    #: Goes up with each change that makes a plan outdated.
    epoch: int
    overrides: dict[str, float]
    #: Messages for `status`, by their reason.
    reports: dict[str, str]
    #: Those that the configuration only names.
    types: NotRequired[dict[str, DescribedType]]
    #: Launch backoffs, by type.
    setbacks: dict[str, StoredBackoff]
    #: By whom: `operator`, `down` or `budget`.
    paused: NotRequired[str]
    budget: NotRequired[StoredBudget]
    spending: NotRequired[StoredSpending]
    removed: NotRequired[bool]
    host: NotRequired[str]
    observed_at: NotRequired[int]
    #: No scheduling pass is sent before then.
    rests_until: NotRequired[int]
    repaired_at: NotRequired[int]
    rebuilt_at: NotRequired[int]
    #: Since when reconcile has found jobs in line, and nothing running or on its way.
    stalled_since: NotRequired[int]
    #: Where reconcile's checks of the jobs and the instances go on.
    checked_seq: NotRequired[int]
    checked_cursor: NotRequired[str]
    #: How many of its jobs had failed or been cancelled when tasks were last checked.
    checked_ends: NotRequired[int]
    #: The same for linked jobs, and where their check goes on.
    links_checked_ends: NotRequired[int]
    links_checked_seq: NotRequired[int]


class StoredToken(TypedDict):
    name: str
    #: Its SHA-256.
    hash: str
    scope: str
    #: Without them, all.
    pools: NotRequired[list[str]]
    created_at: int
    expires_at: NotRequired[int]


class StoredFailure(TypedDict):
    """Of an item on an agenda."""

    count: int
    reason: NotRequired[str]
    message: NotRequired[str]
    since: NotRequired[int]


class Rank(TypedDict):
    """A place in line. `score` is the negated priority."""

    score: int
    seq: int


class StoredCoverage(TypedDict):
    """As `QueueCoverage` in the model."""

    covered: int
    reason: NotRequired[str]
    message: NotRequired[str]
    assured: NotRequired[int]


class StoredAllotment(TypedDict):
    #: How many jobs of each shape the plan packed onto the instance.
    allotted: dict[str, int]
    #: It stands in the way of this job, and takes none from there on.
    aside: NotRequired[Rank]


class BackoffPolicy(TypedDict):
    first: int
    max: int


class LogLimits(TypedDict):
    attempt: int
    total: int


class Settings(TypedDict):
    retention: int
    provision: BackoffPolicy
    reruns: BackoffPolicy
    logs: LogLimits
    orphan_grace: float
    brake_share: float
    large_pool: int
    cost_labels: NotRequired[list[str]]


class Rules(TypedDict):
    """What scripts read of a pool's configuration."""

    is_local: bool
    is_sim: bool
    single_use: bool
    limits: dict[str, int]
    keep_failed: int
    max_held: int
    heartbeat: int
    boot_failure_rate: float


class StoredStage(TypedDict):
    name: str
    states: dict[str, bool]
    labels: NotRequired[dict[str, str]]
    type: NotRequired[str]
    #: -1 is never.
    delay: int
    #: The job, or the script that sets the timer, brings the delay.
    own_delay: NotRequired[bool]
    #: The delay is the mean of a random one.
    exponential: NotRequired[bool]
    jitter: NotRequired[int]
    group: NotRequired[str]
    weight: NotRequired[float]
    action: str
    task: NotRequired[str]
    queue: NotRequired[str]

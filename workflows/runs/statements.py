"""The statements on the path of every call. Each takes a batch of rows, and runs on both databases.

`rows_of(...)` is the batch, as a table named `t`. A statement that locks several runs is given them in id order or
skips the locked ones, and everything else locks a single run, so none can deadlock.
"""

from accounts.models import Account
from plumbing.database import POSTGRES
from plumbing.sql import NOW, insert_into, locking, rows_of
from workflows.models import Event, Run, Step, Takeovers

SUSPECT_AFTER = 2  # lapsed leases

# Taking a call

# The id and the revision of the configuration of each account in the batch.
REVISIONS = f"""
    SELECT account.slug, account.id, account.revision
    FROM {rows_of(Account, "slug")}
    JOIN accounts_account AS account ON account.slug = t.slug
"""

_NEW_RUNS = rows_of(
    Run,
    """id, account_id, name, as_of, options, caller, person, resumed_from, agent, namespace, task_id, context_id,
    size, created_at""",
)
INSERT_RUNS = f"""
    INSERT INTO workflows_run (
        id, account_id, name, as_of, options, caller, person, resumed_from, agent, namespace, task_id, context_id,
        size, created_at, changed_at, state, due_at
    )
    SELECT
        id, account_id, name, as_of, options, caller, person, resumed_from, agent, namespace, task_id, context_id,
        size, created_at, created_at, 'submitted', {NOW}
    FROM {_NEW_RUNS}
    WHERE true
    ON CONFLICT DO NOTHING
    RETURNING id
"""

INSERT_EVENTS = insert_into(Event, "account_id, run_id, number, is_artifact, entries")

# How many runs of an account wait for a worker. `+ 0` keeps the planner from reading all that the account ever had.
QUEUED = f"""
    SELECT count(*)
    FROM workflows_run
    WHERE due_at <= {NOW} AND account_id + 0 = %s
"""

# Following a run

# For each query, its run's events after a number, with or without the artifacts. If together they are longer than the
# parameter, only their size is given. PostgreSQL knows a value's size without fetching it.
READ_EVENTS = f"""
    SELECT query, number, events_size, CASE WHEN events_size <= %s THEN entries END AS entries,
        run.account_id, run.state, run.namespace, run.task_id, run.context_id,
        (SELECT revision FROM accounts_account WHERE id = run.account_id) AS revision
    FROM (
        SELECT t.query, t.run_id, event.number, event.entries,
            sum({"octet_length" if POSTGRES else "length"}(event.entries)) OVER (PARTITION BY t.query) AS events_size
        FROM {rows_of(Event, "run_id, number", query="integer", until="integer", artifacts="boolean")}
        JOIN workflows_event AS event
            ON event.run_id = t.run_id AND event.number > t.number AND event.number <= t.until
        WHERE t.artifacts OR NOT event.is_artifact
    ) AS wanted
    JOIN workflows_run AS run ON run.id = wanted.run_id
    ORDER BY query, number
"""

# The runs that have events past the given number.
CHANGED = f"""
    SELECT run.id
    FROM {rows_of(Run, "id, last_event")}
    JOIN workflows_run AS run ON run.id = t.id AND run.last_event > t.last_event
"""

# Leasing

# A run that is due while it is leased has outlived its worker, which counts as a crash.
_CRASHES = "crashes + CASE WHEN leased THEN 1 ELSE 0 END"


def _claim(runs: str, condition: str) -> str:
    """Lease the runs that have been due longest, but no more of one account than it may have running.

    Parameters: those of `runs` and `condition`; whether any queue will do; the queues; the limit; the lease's seconds.
    """
    return f"""
        WITH due AS MATERIALIZED (
            SELECT run.id, account_id, due_at, leased
            FROM {runs}
            WHERE due_at <= {NOW}
                AND {condition}
                AND (%s OR (SELECT queue FROM accounts_account WHERE id = run.account_id)
                    IN (SELECT queue FROM {rows_of(Account, "queue")}))
            ORDER BY due_at
            LIMIT %s
            {locking("run", skip=True)}
        ),
        ranked AS (
            SELECT id, account_id, row_number() OVER (PARTITION BY account_id ORDER BY due_at) AS place
            FROM due
        )
        UPDATE workflows_run
        SET crashes = {_CRASHES}, leased = true, fence = fence + 1, due_at = {NOW} + %s
        WHERE id IN (
            SELECT id
            FROM ranked
            WHERE place = 1 OR place <= (SELECT max_running FROM accounts_account WHERE id = ranked.account_id)
        )
        RETURNING
            id AS run_id, account_id, name, state, as_of, options, caller, namespace, task_id, context_id,
            resumed_from, fence, commits, signals, crashes, size, last_event,
            crashes > 0 AND id IN (SELECT id FROM due WHERE leased) AS taken_over,
            (SELECT revision FROM accounts_account AS account WHERE account.id = account_id) AS revision,
            (SELECT queue FROM accounts_account AS account WHERE account.id = account_id) AS queue,
            (SELECT entries FROM workflows_event WHERE run_id = id AND number = 1 AND last_event = 1) AS only_event
    """


_ALL_RUNS = "workflows_run AS run"
_NAMED_RUNS = f"{rows_of(Run, 'id')} JOIN workflows_run AS run ON run.id = t.id"
_IS_ORDINARY = f"""{_CRASHES} < {SUSPECT_AFTER}
    AND account_id NOT IN (SELECT account_id FROM {rows_of(Run, "account_id")})"""

CLAIM_DUE = _claim(_ALL_RUNS, _IS_ORDINARY)  # takes the accounts to pass over
CLAIM_NAMED = _claim(_NAMED_RUNS, _IS_ORDINARY)  # takes the runs, and the accounts to pass over
CLAIM_SUSPECT = _claim(_ALL_RUNS, f"{_CRASHES} >= {SUSPECT_AFTER}")
CLAIM_ONE = _claim(_ALL_RUNS, "id = %s")

COUNT_TAKEOVERS = f"""
    {insert_into(Takeovers, "account_id, count")}
    ON CONFLICT (account_id) DO UPDATE SET count = workflows_takeovers.count + excluded.count
"""

READ_STEPS = f"""
    SELECT step.run_id, step.path, step.attempt, step.kind, step.status, step.memo, step.outcome, step.error
    FROM {rows_of(Step, "run_id")}
    JOIN workflows_step AS step ON step.run_id = t.run_id
    ORDER BY step.attempt
"""

_CONVERSATIONS = rows_of(
    Run,
    "id, account_id, context_id, namespace, name, caller, person",
    query="integer",
    path="text",
    is_prefix="boolean",
)
# For each query, the state of the latest agent call that the same caller's other runs of the context have made at a
# path. The parameter is how many later calls to skip.
EARLIER_CALL = f"""
    SELECT t.query, (
        SELECT step.memo
        FROM workflows_run AS run
        JOIN workflows_step AS step ON step.run_id = run.id
        WHERE run.context_id = t.context_id AND run.id <> t.id AND run.account_id + 0 = t.account_id
            AND run.name = t.name
            AND CASE WHEN t.namespace IS NULL
                THEN run.namespace IS NULL AND run.caller = t.caller AND run.person = t.person
                ELSE run.namespace = t.namespace
            END
            AND CASE WHEN t.is_prefix THEN substr(step.path, 1, length(t.path)) ELSE step.path END = t.path
            AND step.kind = 'agent' AND step.memo LIKE '%%"conversation":%%'
        ORDER BY run.created_at DESC, step.started_at DESC
        LIMIT 1 OFFSET %s
    )
    FROM {_CONVERSATIONS}
"""

READ_RUNS = f"""
    SELECT run.id, run.fence, run.commits, run.state, run.signals, run.last_event, account.revision
    FROM {rows_of(Run, "id")}
    JOIN workflows_run AS run ON run.id = t.id
    JOIN accounts_account AS account ON account.id = run.account_id
"""

RENEW = f"""
    UPDATE workflows_run AS run
    SET due_at = {NOW} + %s
    FROM {rows_of(Run, "id, fence")}
    WHERE run.id = t.id AND run.fence = t.fence AND run.leased
"""

# Checkpointing

_RUN_UPDATES = rows_of(
    Run,
    "id, leased, name, state, changed_at, ended_at, error_code, error_message, last_event, crashes, size,"
    "fence, signals, commits",
    delay="double precision",
)
# A null leaves a column as it is, and `size` is what to add. A run that gives up its lease is due again after
# `delay`, or never if that is null. A row is passed over if another worker has the run, if the run has had a signal
# that this worker has not seen, or if this commit has been made already.
UPDATE_RUNS = f"""
    UPDATE workflows_run AS run
    SET name = COALESCE(t.name, run.name),
        state = COALESCE(t.state, run.state),
        changed_at = COALESCE(t.changed_at, run.changed_at),
        ended_at = COALESCE(t.ended_at, run.ended_at),
        error_code = COALESCE(t.error_code, run.error_code),
        error_message = COALESCE(t.error_message, run.error_message),
        last_event = COALESCE(t.last_event, run.last_event),
        crashes = COALESCE(t.crashes, run.crashes),
        size = run.size + t.size,
        commits = t.commits,
        leased = t.leased,
        due_at = CASE WHEN t.leased THEN run.due_at ELSE {NOW} + t.delay END
    FROM {_RUN_UPDATES}
    WHERE run.id = t.id AND run.fence = t.fence AND run.signals = t.signals AND run.commits < t.commits
    RETURNING {"run.id" if POSTGRES else "id"},
        (SELECT revision FROM accounts_account WHERE id = account_id) AS revision
"""

_INSERT_STEPS = insert_into(
    Step, "account_id, run_id, path, attempt, kind, status, started_at, ended_at, input, memo, outcome, error"
)
UPSERT_STEPS = f"""
    {_INSERT_STEPS}
    ON CONFLICT (run_id, path, attempt) DO UPDATE
    SET status = excluded.status,
        ended_at = excluded.ended_at,
        input = COALESCE(excluded.input, workflows_step.input),
        memo = excluded.memo,
        outcome = excluded.outcome,
        error = excluded.error
"""

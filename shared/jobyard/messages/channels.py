"""Every NATS subject, with who sends what on it. The AsyncAPI document is made from this."""

from typing import Any, NamedTuple

from jobyard.messages import changes, subjects, tenants, tokens
from jobyard.messages.api import BulkCount, Job, JobQuery, Page
from jobyard.messages.commands import Act, ActInBulk, AnyCommand, Signal
from jobyard.messages.declarations import Declaration
from jobyard.messages.events import STREAM, ConsumerRequest, Event, event_subject
from jobyard.messages.flows import AnyRead, Stored
from jobyard.messages.jobs import Accepted, Enqueue, JobFilter, Lookup, Select, Standings
from jobyard.messages.leases import Advice, Assignment, Offer, Server, Waits
from jobyard.messages.presence import Owner, Presence
from jobyard.messages.reading import ReadJob, Retriable, SelectRetriable
from jobyard.messages.settings import SYSTEM
from jobyard.messages.subscribers import Fetch, Fetched


class Channel(NamedTuple):
    address: str
    summary: str
    payload: Any
    """`bytes` if it is not JSON."""
    answer: Any = None
    """The `value` of the reply, if it gets one."""
    is_published: bool = False
    """Whether the shared services send it. They receive all others."""


PARAMETERS = {
    "app": "An app's name",
    "server": "An executor's id",
    "scheduler": "A scheduler's id",
    "service": "scheduler, settings-service or overview-api",
    "sequence": "An offer's number",
    "subscriber": "A subscriber's name",
    "kind": "job, task, queue or settings",
    "name": "The job's type, or the name of the task, queue or definition",
    "event": "What happened, such as completed",
}

_APP = "{app}"
_EVENTS = event_subject(_APP, "{kind}", "{name}", "{event}")


def _edit(
    verb: subjects.SettingsVerb, does: str, payload: Any, answer: Any = bool, app: str = _APP
) -> Channel:
    return Channel(subjects.settings(app, verb), f"The overview-api {does}.", payload, answer)


CHANNELS = {
    "clientEnqueue": Channel(
        subjects.client(_APP, "enqueue"), "A client stores jobs: all of them, or none.", Enqueue, Accepted
    ),
    "clientCommand": Channel(
        subjects.client(_APP, "command"),
        "A client cancels, retries or signals jobs.",
        Act | ActInBulk | Signal,
        Accepted,
    ),
    "lookup": Channel(subjects.client(_APP, "lookup"), "A client asks how jobs stand.", Lookup, Standings),
    "select": Channel(
        subjects.client(_APP, "select"), "A client asks for the jobs that it could cancel.", Select, Accepted
    ),
    "retriable": Channel(
        subjects.client(_APP, "retriable"),
        "A client asks for the jobs that it could retry.",
        SelectRetriable,
        Retriable,
    ),
    "job": Channel(subjects.client(_APP, "job"), "A client reads one job.", ReadJob, Job),
    "jobs": Channel(subjects.client(_APP, "jobs"), "A client lists jobs, newest first.", JobQuery, Page[Job]),
    "count": Channel(subjects.client(_APP, "count"), "A client counts jobs.", JobFilter, BulkCount),
    "waits": Channel(
        subjects.client(_APP, "waits"), "An executor says which jobs its handlers await.", Waits, Advice
    ),
    "flow": Channel(
        subjects.client(_APP, "flow"), "An executor reads what a flow has stored.", AnyRead, Stored
    ),
    "ended": Channel(
        subjects.ended(_APP),
        "A hint to clients: the ids of jobs that have ended.",
        list[int],
        is_published=True,
    ),
    "declare": Channel(
        subjects.settings(_APP, "declare"), "An executor declares its release, gzipped.", Declaration, bool
    ),
    "register": Channel(
        subjects.settings(_APP, "register"),
        "A release is declared ahead of a deploy, gzipped.",
        Declaration,
        bool,
    ),
    "offer": Channel(
        subjects.scheduler(_APP, "offer"),
        "An executor offers slots and reports. Only a refusal comes as a reply; the answer is an assignment.",
        Offer,
        type(None),
    ),
    "assignment": Channel(
        subjects.server(_APP, "{server}"),
        "Leases and orders for one executor.",
        Assignment,
        is_published=True,
    ),
    "heartbeat": Channel(
        subjects.heartbeats(_APP),
        "An executor shows that it lives. Schedulers send themselves an empty one, for the app echo:ID.",
        Server,
    ),
    "event": Channel(_EVENTS, f"A change of state, kept in the stream {STREAM}.", Event, is_published=True),
    "fetch": Channel(
        subjects.subscriber("{subscriber}", _APP),
        "A named subscriber acknowledges events of one app, and asks for the next.",
        Fetch,
        Fetched,
    ),
    "fetchAll": Channel(
        subjects.subscriber("{subscriber}", None), "The same, for the events of all apps.", Fetch, Fetched
    ),
    "logged": Channel(subjects.logged(_APP), "A hint that the event log has news for its readers.", bytes),
    "consumer": Channel(
        subjects.consumer("{subscriber}", _EVENTS),
        "A subscriber's account asks for a consumer with this filter, and gets JetStream's own answer.",
        ConsumerRequest,
    ),
    "enqueue": Channel(
        subjects.scheduler(_APP, "enqueue"), "A service stores jobs in a caller's name.", Enqueue, Accepted
    ),
    "command": Channel(
        subjects.scheduler(_APP, "command"), "A service acts in a caller's name.", AnyCommand, Accepted
    ),
    "deleteJobs": Channel(
        subjects.scheduler(_APP, "delete_jobs"),
        "The overview-api has a tenant's finished jobs deleted.",
        tenants.DeleteJobs,
        tenants.DeletedJobs,
    ),
    "wake": Channel(subjects.wake(_APP), "A hint that the app's settings have changed.", bytes),
    "owners": Channel(subjects.owners(), "A scheduler says which apps it owns.", Owner),
    "presence": Channel(
        subjects.replicas("{service}"), "A replica says that it is there, and in which queue group.", Presence
    ),
    "cannotWrite": Channel(
        subjects.cannot_write(), "A hint to check PostgreSQL, which is full or read-only.", bytes
    ),
    "undelivered": Channel(
        subjects.undelivered("{scheduler}", _APP, "{server}", "{sequence}"),
        "NATS says, with the status 503, that nobody took an assignment.",
        bytes,
    ),
    "change": _edit("change", "saves overrides", changes.ChangeSettings, changes.Differences),
    "saveTask": _edit("save_task", "makes or changes a task", changes.SaveTask),
    "deleteTask": _edit("delete_task", "deletes a task", changes.DeleteTask),
    "createQueue": _edit("create_queue", "makes a queue", changes.CreateQueue),
    "deleteQueue": _edit("delete_queue", "deletes a queue", changes.DeleteQueue),
    "setPause": _edit("set_pause", "pauses or resumes a type, a queue or a tenant", changes.SetPause),
    "deleteTenant": _edit("delete_tenant", "deletes a tenant's tasks and terms", changes.DeleteTenant),
    "createToken": _edit("create_token", "stores a token's hash", tokens.CreateToken, tokens.Token, SYSTEM),
    "revokeToken": _edit("revoke_token", "revokes a token", tokens.RevokeToken, app=SYSTEM),
    "beginSession": _edit("begin_session", "signs a browser in", tokens.BeginSession, app=SYSTEM),
    "endSession": _edit("end_session", "signs a browser out", tokens.EndSession, app=SYSTEM),
}

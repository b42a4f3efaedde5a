"""The NATS subjects between services. Only checked names and ids go into them, never users' text."""

from typing import Literal

SchedulerVerb = Literal["enqueue", "command", "offer", "delete_jobs"]
ClientVerb = Literal[
    "enqueue", "command", "lookup", "select", "retriable", "job", "jobs", "count", "waits", "flow"
]
SettingsVerb = Literal[
    "declare",
    "register",
    "change",
    "save_task",
    "delete_task",
    "create_queue",
    "delete_queue",
    "set_pause",
    "delete_tenant",
    "create_token",
    "revoke_token",
    "begin_session",
    "end_session",
]


def scheduler(app: str, verb: SchedulerVerb) -> str:
    """Requests to the scheduler. Only services may `enqueue` and `command`: their origin is believed."""
    return f"jobyard.scheduler.{app}.{verb}"


def client(app: str, verb: ClientVerb | Literal["*"]) -> str:
    """Requests to the schedulers from an app's clients, which speak as the app whatever they claim."""
    return f"jobyard.scheduler.{app}.client.{verb}"


def inbox(app: str) -> str:
    """Below this come the answers to an app's clients and executors, where no other app's can listen."""
    return f"_INBOX.apps.{app}"


def settings(app: str, verb: SettingsVerb) -> str:
    """Requests to any one settings-service. Those that concern no app use `system`."""
    return f"jobyard.settings.{app}.{verb}"


def server(app: str, server_id: str) -> str:
    """Assignments for one executor."""
    return f"jobyard.servers.{app}.{server_id}"


def heartbeats(app: str) -> str:
    """From executors to every scheduler."""
    return f"jobyard.heartbeats.{app}"


def wake(app: str) -> str:
    """A hint to every scheduler that the app may have work for it."""
    return f"jobyard.wake.{app}"


def cannot_write() -> str:
    """From a shared service to all of them."""
    return "jobyard.database.cannot_write"


def replicas(service: str) -> str:
    """From each replica of a shared service to the others of its kind."""
    return f"jobyard.replicas.{service}"


def owners() -> str:
    """From each scheduler to all of them, four times a second."""
    return "jobyard.owners.all"


def ended(app: str) -> str:
    """A hint to clients that await results: the ids of the jobs that a turn ended."""
    return f"jobyard.ended.{app}"


def undelivered(scheduler_id: str, app: str, server_id: str, sequence: object) -> str:
    """Where NATS tells a scheduler that nobody took an assignment."""
    return f"jobyard.undelivered.{scheduler_id}.{app}.{server_id}.{sequence}"


def logged(app: str) -> str:
    """A hint to every overview-api that the event log has something new for the app's readers."""
    return f"jobyard.logged.{app}"


def subscriber(name: str, app: str | None) -> str:
    """A named subscriber's requests to any one overview-api, for the events of one app or of all."""
    return f"jobyard.subscribers.{name}." + (f"app.{app}" if app else "all")


def subscribed_app(subject: str) -> str | None:
    return next(iter(subject.split(".")[4:]), None)


def consumer(subscriber: str, events: str) -> str:
    """A stream reader's request for its JetStream consumer, which its NATS account sends to a scheduler."""
    return f"jobyard.consumers.{subscriber}.{events}"


def app_of(subject: str) -> str:
    return subject.split(".")[2]

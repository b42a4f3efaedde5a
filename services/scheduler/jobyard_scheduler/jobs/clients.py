"""What an app's clients may ask. NATS vouches for a request's subject, and for nothing in its body."""

from msgspec import structs

from jobyard.errors import Forbidden
from jobyard.messages.commands import Act, ActInBulk, AnyCommand, Signal
from jobyard.messages.jobs import Origin


def client_origin(app: str, claimed: Origin) -> Origin:
    """A client speaks as the app. A job with a parent gets that one's starter when it is admitted."""
    if claimed.admin:
        raise Forbidden("origin.admin: only a token can be an admin's: use the HTTP API")
    caller = f"nats:{app}"
    return Origin(caller=caller, started_by=caller, parent=claimed.parent)


def client_command(app: str, command: AnyCommand) -> AnyCommand:
    """The command in the app's own name, which is what the audit log then shows."""
    origin = client_origin(app, structs.replace(command.origin, parent=None))
    command = structs.replace(command, origin=origin)
    if isinstance(command, Signal) or (
        isinstance(command, ActInBulk) and command.verb in ("cancel", "retry")
    ):
        return command
    if isinstance(command, Act) and command.verb in ("cancel", "retry", "start"):
        # Built anew, so that no field which is added for operators opens to clients unnoticed.
        plain = Act(
            origin=origin, key=command.key, verb=command.verb, job_id=command.job_id, note=command.note
        )
        if command == structs.replace(plain, from_step=command.from_step):
            return command
    raise Forbidden(
        "over NATS, a client can only cancel, retry, start or signal a job: use the HTTP API for the rest"
    )

"""The part of a NATS server's configuration that gives each user of Jobyard no more than it needs."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from textwrap import indent

from jobyard.errors import Invalid
from jobyard.messages import subjects
from jobyard.messages.events import STREAM

ACCOUNT = "JOBYARD"

# A subscriber's account has a `$JS.API` of its own, which only says that it has no JetStream.
_API, _IMPORTED_API = "$JS.API", "imported.api"
# With the feature `js_ack_fc_v2`, NATS puts these two into the subjects of acknowledgements.
_DOMAIN_AND_ACCOUNT = "*.*"


@dataclass(frozen=True)
class User:
    name: str
    publish: list[str]
    subscribe: list[str]

    @property
    def variable(self) -> str:
        """Where the NATS server finds the password."""
        return f"NATS_PASSWORD_{self.name.upper().replace('-', '_')}"

    def __str__(self) -> str:
        # NATS takes an empty password, and then lets anybody in. It does not take an empty subject.
        guard = f"deny: [${self.variable}] # Stops the server if this password is empty"
        rights = [
            _block("publish {", [_block("allow: [", map(json.dumps, self.publish)), guard]),
            _block("subscribe: [", map(json.dumps, self.subscribe)),
        ]
        login = [f'user: "{self.name}"', f"password: ${self.variable}"]
        return _block("{", [*login, _block("permissions {", rights)])


def nats_config(apps: Mapping[str, list[str]], subscribers: Mapping[str, str]) -> str:
    """`apps` gives the other apps that each is a client of; `subscribers` the app that each reads, or *."""
    users = [_services(), *(user for app, others in apps.items() for user in _app_users(app, others))]
    readers = {name: _subscriber(name, read) for name, read in subscribers.items()}
    _check_passwords_apart([*users, *readers.values()])
    accounts = [_own_account(users), *(_subscriber_account(name, user) for name, user in readers.items())]
    return _block("accounts {", accounts)


def _services() -> User:
    """They can neither delete the stream nor purge it."""
    streams = [f"{_API}.STREAM.{verb}.{STREAM}" for verb in ("INFO", "CREATE", "UPDATE")]
    # `jobyard doctor` reads the account's limits.
    streams.append(f"{_API}.INFO")
    # The places that subscribers of version 0.1.0 kept there are moved into PostgreSQL.
    streams.append(f"{_API}.STREAM.MSG.GET.JOBYARD_BOOKMARKS")
    reading = [
        f"{_API}.STREAM.NAMES",
        f"{_API}.CONSUMER.DURABLE.CREATE.{STREAM}.*",
        f"{_API}.STREAM.MSG.GET.{STREAM}",
        f"{_API}.DIRECT.GET.{STREAM}",
        f"{_API}.CONSUMER.*.{STREAM}",
        f"{_API}.CONSUMER.*.{STREAM}.>",
        f"{_API}.CONSUMER.MSG.NEXT.{STREAM}.*",
        f"$JS.ACK.{STREAM}.>",
        f"$JS.FC.{STREAM}.>",
        f"$JS.ACK.{_DOMAIN_AND_ACCOUNT}.{STREAM}.>",
        f"$JS.FC.{_DOMAIN_AND_ACCOUNT}.{STREAM}.>",
    ]
    return User("services", ["jobyard.>", "_INBOX.>", "_R_.>", *streams, *reading], ["jobyard.>", "_INBOX.>"])


def _app_users(app: str, others: list[str]) -> Iterator[User]:
    """An executor is a client too, because handlers enqueue."""
    asks = [subjects.client(each, "*") for each in (app, *others)]
    hears = [
        subject for each in (app, *others) for subject in (subjects.ended(each), f"{subjects.inbox(each)}.>")
    ]
    yield User(f"{app}-client", asks, hears)
    works = [
        subjects.settings(app, "declare"),
        subjects.settings(app, "register"),
        subjects.scheduler(app, "offer"),
        subjects.heartbeats(app),
    ]
    yield User(f"{app}-executor", [*works, *asks], [subjects.server(app, "*"), *hears])


def _subscriber(name: str, app: str) -> User:
    """It may ask the overview-api, or read the stream. Permissions apply after the mapping."""
    api = [
        f"STREAM.INFO.{STREAM}",
        *(f"CONSUMER.{verb}.{STREAM}.{name}" for verb in ("INFO", "DELETE", "MSG.NEXT")),
        f"CONSUMER.CREATE.{STREAM}.{name}.jobyard.events.{app}.>",
    ]
    publish = [
        *(f"{_IMPORTED_API}.{each}" for each in api),
        f"$JS.ACK.{STREAM}.{name}.>",
        # At its full length, or it would also match the shorter subjects of other consumers.
        f"$JS.ACK.{_DOMAIN_AND_ACCOUNT}.{STREAM}.{name}.*.*.*.*.>",
        subjects.subscriber(name, app),
        *([subjects.subscriber(name, None)] if app == "*" else []),
    ]
    return User(f"{name}-subscriber", publish, ["_INBOX.>"])


def _own_account(users: list[User]) -> str:
    exports = [
        f'{{service: "{_API}.STREAM.>"}}',
        f'{{service: "{_API}.CONSUMER.INFO.>"}}',
        f'{{service: "{_API}.CONSUMER.DELETE.>"}}',
        f'{{service: "{_API}.CONSUMER.MSG.NEXT.>", response_type: stream, response_threshold: "35s"}}',
        '{service: "$JS.ACK.>"}',
        f'{{service: "{subjects.subscriber("*", "*")}"}}',
        f'{{service: "{subjects.subscriber("*", None)}"}}',
        f'{{service: "{subjects.consumer("*", ">")}"}}',
    ]
    return _block(
        f"{ACCOUNT} {{",
        ["jetstream: enabled", _block("users: [", map(str, users)), _block("exports: [", exports)],
    )


def _subscriber_account(name: str, user: User) -> str:
    """JetStream answers on any reply subject, so in a shared account an acknowledgement can purge."""
    making = f"{_IMPORTED_API}.CONSUMER.CREATE.{STREAM}.{name}."
    imports = []
    for subject in user.publish:
        if subject.startswith(making):
            source = subjects.consumer(name, subject.removeprefix(making))
        else:
            source = subject.replace(_IMPORTED_API, _API)
        imports.append(f'{{service: {{account: {ACCOUNT}, subject: "{source}"}}, to: "{subject}"}}')
    mappings = f'mappings {{"{_API}.>": "{_IMPORTED_API}.>"}}'
    return _block(
        f'"{user.name}" {{', [_block("users: [", [str(user)]), mappings, _block("imports: [", imports)]
    )


def _check_passwords_apart(users: list[User]) -> None:
    owners: dict[str, str] = {}
    for user in users:
        if (other := owners.setdefault(user.variable, user.name)) != user.name:
            raise Invalid(f"{other} and {user.name} would share the password in {user.variable}: rename one")


def _block(opening: str, lines: Iterable[str]) -> str:
    return "\n".join(
        [opening, *(indent(line, "  ") for line in lines), "]" if opening.endswith("[") else "}"]
    )

"""Each parser with good input, and what must hold of whatever it accepts. It may raise only `Invalid`."""

import json
import re
import socket
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from email.headerregistry import Address as MailAddress
from ipaddress import ip_address
from types import SimpleNamespace
from typing import Any, Literal
from unittest.mock import patch
from urllib.parse import parse_qsl, urlencode
from uuid import UUID

import msgspec
from asyncpg.connect_utils import _parse_connect_dsn_and_args
from opentelemetry.trace import get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from yarl import URL

from jobyard import layers, limits
from jobyard.conversion import Conversion
from jobyard.cron import Cron
from jobyard.durations import LONGEST, Duration
from jobyard.errors import Forbidden, Invalid, TooLarge
from jobyard.mail_addresses import check_address
from jobyard.messages import api, definitions, subjects
from jobyard.messages.codec import decode, encode
from jobyard.messages.commands import AnyCommand
from jobyard.messages.flows import AnyRead, Call
from jobyard.messages.jobs import NewJob, check_args
from jobyard.messages.leases import Offer, Waits
from jobyard.messages.settings import AppSettings, LimitSettings, TaskSettings, TypeSettings
from jobyard.messages.subscribers import Fetch
from jobyard.names import Name, check_name
from jobyard.nats_access import Address
from jobyard.rates import parse_rate
from jobyard.subscription.terms import Filter, Terms
from jobyard.tracing import valid_traceparent
from jobyard.values import check_value, storable
from jobyard_cli.jobs.filters import job_filter
from jobyard_cli.setting_values import assignments
from jobyard_cli.settings_file import read_overrides, write_overrides
from jobyard_overview.inputs import read_query
from jobyard_overview.sso.claims import person_in
from jobyard_overview.sso.grants import grants_of
from jobyard_overview.sso.settings import sso_settings
from jobyard_scheduler.mail.settings import mail_settings
from jobyard_server.database import url as database_url
from jobyard_server.database.hosts import url_for_each_host
from jobyard_server.database.libpq import target_of
from jobyard_server.figures.causes import cause_of
from jobyard_server.filters import Where
from jobyard_server.limits.keys import gate_keys_of, key_under
from tests.cli import test_fan_out_files as fan_out
from tests.cli import test_settings_file as settings_file
from tests.sso.provider import variables

PARSERS = {}

TRACEPARENT = f"00-{'0af7' * 8}-{'b7ad' * 4}-01"
NEW_JOB = {
    "app": "shop",
    "type": "echo",
    "args": {"value": [1.5, "é"]},
    "priority": "high",
    "run_at": "2030-01-31T09:00:00.5+01:00",
    "timeout": "1h30m",
    "labels": {"a": "b"},
    "depends_on": [1, "first"],
}


def parser(*samples):
    def register(check):
        PARSERS[check.__name__] = check, samples
        return check

    return register


def accepted(read, *given):
    """For a second reading, which has no right to refuse."""
    try:
        return read(*given)
    except Invalid as error:
        raise AssertionError(f"accepted at first, and then: {error}") from error


@parser("1.02:03:04.5", "1h 30min, 2.5 s", "P1W2DT3H4M5.5S", "36500 days", "0")
def duration(text):
    span = Duration.parse(text)
    assert timedelta(0) <= span <= LONGEST
    assert accepted(Duration.parse, str(span)) == span


@parser("100/1m", " 5 / minute", "1/00:00:01")
def rate(text):
    starts, period = parse_rate(text)
    assert accepted(parse_rate, f"{starts}/{period}") == (starts, period)
    assert period > timedelta(0)


@parser("*/15 2-5,9 1,L JAN-jun/2 MON-FRI", "0 0 29 2 *", "30 2 LW * 5L", "0 9 * * MON#2", "@daily")
def cron(text):
    schedule, moment = Cron(text, "Australia/Lord_Howe"), datetime(2030, 4, 6, 14, 45, tzinfo=UTC)
    tick = accepted(schedule.after, moment)
    assert moment < tick == schedule.after(tick - timedelta(seconds=1))
    assert schedule.words


@parser("Europe/Berlin", "Etc/GMT+1")
def time_zone(text):
    assert Cron("@daily", text).after(datetime(2030, 1, 1, tzinfo=UTC))


@parser("send_invoice-2", "x" * 64)
def name(text):
    try:
        check_name("type", text)
    except Invalid:
        decode(json.dumps(text), Name)
        raise AssertionError("a message takes a name that the code refuses") from None
    assert accepted(decode, json.dumps(text), Name) == text
    assert text.isascii() and not re.search(r"[\s.*>/]", text)


@parser("first.last+tag@mail.example.com")
def mail_address(text):
    assert str(MailAddress(addr_spec=check_address("notify", text))) == text


def _mail_settings(url, sender):
    # Loading the system's certificates would take most of the run.
    with patch("ssl.create_default_context", lambda cafile: None):
        return mail_settings({"JOBYARD_SMTP_URL": url, "JOBYARD_MAIL_FROM": sender})


@parser("smtps://user:hunter2@mail.example.com:465", "smtp://[::1]:25?tls=off")
def smtp_url(text):
    settings = _mail_settings(text, "jobs@example.com")
    assert not settings or (settings.host and 0 < settings.port < 2**16)
    assert not (settings and settings.password and settings.encryption in ("none", "starttls_if_offered"))


@parser('"Job, yard" <jobs@example.com> (night)')
def mail_sender(text):
    assert str(_mail_settings("smtp://localhost", text).sender).isprintable()


@parser("nats://user:hunter2@nats.example.com:4222", "tls://token@[::1]:4222/")
def nats_url(text):
    address = Address.parse(text)
    again = accepted(Address.parse, address.url)
    assert (again.host, again.port) == (address.host, address.port)
    assert address.host.encode("idna")


@parser(
    "postgresql://user:hunter2@db:5432,[::1]:5433/jobs?sslmode=disable&application_name=a",
    "postgres:///jobs?host=db,standby&port=5432,5433&sslmode=require&target_session_attrs=primary",
    "postgres://db/jobs?ssl=true&channel_binding=prefer&connect_timeout=10&keepalives_idle=30&pgbouncer=true",
    "postgresql://u.ref:hunter2%40@db:6543/jobs?sslmode=require&channel_binding=require&supa=base-pooler.x",
    "postgresql://db/jobs?sslrootcert=system&options=-c%20work_mem%3D8MB&gssencmode=disable&sslsni=1",
    "postgresql://%2Frun%2Fpostgresql/jobs?keepalives=1&keepalives_count=3&tcp_user_timeout=9000",
    "postgresql://db/jobs?sslmode=disable&\nconnect_timeout=10",
)
def postgres_url(text):
    """What passes the check must not fail in asyncpg, whose errors quote the URL. Nothing connects here."""
    database_url.check(text)
    unset = "host port user password passfile database ssl service servicefile direct_tls server_settings"
    unset += " target_session_attrs krbsrvname gsslib"
    target = accepted(target_of, text)
    with socket.socket() as unconnected:
        for option in target.socket_options:
            unconnected.setsockopt(*option)
    for url in url_for_each_host(target.url):
        _, parameters = _parse_connect_dsn_and_args(dsn=url, **dict.fromkeys(unset.split()))
        assert set(parameters.server_settings or ()) <= {"application_name", "options"}


def _sso_settings(**changes):
    """A variable cannot hold NUL. Bytes that are not UTF-8 come as lone surrogates."""
    given = {name: text.replace("\0", "\udcff") for name, text in changes.items()}
    return sso_settings(variables(**{"CLIENT_SECRET": "hunter2"} | given))


@parser("https://login.example.com:8443/realms/main", "http://[::1]:8080/", "http://localhost")
def sso_url(text):
    """The HTTP client must be able to use what passes."""
    issuer = URL(_sso_settings(issuer=text).issuer)
    assert issuer.raw_host.encode("idna")
    assert issuer.scheme == "https" or issuer.host == "localhost" or ip_address(issuer.host).is_loopback
    back = _sso_settings(public_url=text.removesuffix("/realms/main")).redirect_uri
    assert URL(back).path == "/sign-in/sso/callback"


@parser("jobyard|hunter2|openid, email groups|realm_access.roles https://example.com/roles|email|15m|24h")
def sso_words(text):
    names = [
        "CLIENT_ID",
        "CLIENT_SECRET",
        "SCOPES",
        "GROUPS_CLAIM",
        "NAME_CLAIM",
        "SESSION",
        "TOKEN_LIFETIME",
    ]
    settings = _sso_settings(**dict(zip(names, text.split("|"), strict=False)))
    assert settings.scopes[0] == "openid" and settings.groups_claims
    assert min(settings.session, settings.token_lifetime) >= timedelta(minutes=1)
    assert urlencode(
        {"id": settings.client_id, "secret": settings.client_secret, "scope": " ".join(settings.scopes)}
    )


@parser(
    '[{"group": "ops", "role": "operator", "apps": ["shop"], "tenants": ["acme", "007"]},'
    ' {"group": "/a b", "role": "viewer", "apps": ["mail"]}, {"group": "ops", "role": "user"}]'
)
def sso_groups(text):
    rules = _sso_settings(GROUPS=text).rules
    for rule in rules:
        grants = grants_of([rule.group], rules)
        assert any(grant.includes(*grants_of([rule.group], [rule])) and grant.key for grant in grants)
    assert not grants_of(["a group that no rule names"], rules)


@parser(
    '{"email": "a@example.com", "email_verified": true, "groups": ["ops", "b"], "access": {"roles": "ops"}}',
    '{"email": "a@example.com", "email_verified": "true", "access.roles": ["ops"], "hasgroups": true}',
)
def sso_claims(text):
    settings = _sso_settings(GROUPS='[{"group": "ops", "role": "user"}]', GROUPS_CLAIM="groups access.roles")
    try:
        person = person_in([decode(text.encode(), dict[str, Any]) | {"sub": "7"}], settings)
    except Forbidden as refusal:
        raise Invalid(str(refusal)) from None
    assert person.groups == ["ops"] and "ops" in text and "true" in text
    assert accepted(decode, encode(person), type(person)) == person


@parser("more_slots=100", "more_slots=1000000")
def forecast_query(text):
    assert 0 <= read_query(parse_qsl(text), api.MoreSlots).more_slots <= 1_000_000


@parser(TRACEPARENT, f"01{TRACEPARENT[2:]}-more")
def traceparent(text):
    if found := valid_traceparent(text):
        span = get_current_span(TraceContextTextMapPropagator().extract({"traceparent": found}))
        assert found[3:] == text[3:55]
        assert span.get_span_context().trace_id == int(text[3:35], 16)
        assert accepted(decode, encode(NEW_JOB | {"traceparent": found}), NewJob)


def _depth(value):
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


@parser(*("[" * depth + r'{"a\\": "[\"{", "b": []}' + "]" * depth for depth in (61, 62)))
def nesting(text):
    encoded = bytes(decode(text.encode(), msgspec.Raw))
    try:
        check_value(encoded, "args")
        fits = True
    except TooLarge:
        fits = False
    if len(encoded) < 400:
        value = json.loads(encoded, object_pairs_hook=lambda pairs: [member for _, member in pairs])
        assert fits == (_depth(value) <= 64)


@parser(json.dumps(NEW_JOB))
def new_job(text):
    job = decode(text.encode(), NewJob, "option")
    assert accepted(decode, encode(job), NewJob) == job


@parser(
    '{"server": {"id": "a", "name": "b", "release": "c", "cpus": 0.5, "slots": 2}, "sequence": 1, "free": 2,'
    ' "ahead": 2, "outcomes": [{"job_id": 1, "token": 2, "kind": "snooze", "delay": "1s"}]}'
)
def offer(text):
    message = decode(text.encode(), Offer)
    assert accepted(decode, encode(message), Offer) == message


@parser(
    "state=waiting,failed&label=a%3Db&label=c&reason=blocked&q=x&cursor=7&limit=1000",
    "since=2030-01-31T09:00:00Z&until=2030-01-31 09:00:00.5-01:00&blocking=true&system=0",
)
def job_query(text):
    query = read_query(parse_qsl(text), api.JobQuery)
    where = Where().matching(query)
    assert set(re.findall(r"\$(\w+)", str(where))) == set(where.values)
    assert "\\u0000" not in json.dumps(where.values, default=str).replace("\\\\", "")
    assert 1 <= query.limit <= 1000 and 0 <= (query.cursor or 0) < 2**63


@parser("hours=24", "limit=5&cursor=shop/sync&state=paused", "limit=5&cursor=12", "cron=0 9 * * *&count=5")
def other_queries(text):
    kinds = api.ActivityQuery, api.AuditQuery, definitions.TasksQuery, definitions.PreviewQuery
    refusals = []
    for kind in kinds:
        try:
            query = read_query(parse_qsl(text), kind)
        except Invalid as refusal:
            refusals.append(refusal)
        else:
            assert accepted(decode, encode(query), kind) == query
    if len(refusals) == len(kinds):
        raise refusals[0]


@parser("2030-01-31T09:00+01:00", "0001-01-02", "9999-12-30T23:59:59Z", "2h")
def since_option(text):
    assert datetime.fromisoformat(job_filter({"since": f"{text or ' '}"})["since"]).tzinfo == UTC


@parser("every=15m min-runs=4 failure_threshold=12.5 enabled=no slots=auto priority=High")
def setting_words(text):
    values = layers.tidied(assignments(text.split(" "), TaskSettings), TaskSettings)
    assert accepted(layers.tidied, json.loads(encode(values)), TaskSettings) == values


@parser(
    settings_file.CLEAN,
    '%YAML 1.2\n---\napp: "a"\nsettings: {notify: [a@b.c]}\ntypes:\n  a: &a {attempts: 2}\n  b: {<<: *a}\n',
)
def settings_yaml(text):
    overrides = read_overrides(text.encode(), None)
    assert accepted(read_overrides, write_overrides(overrides).encode(), None) == overrides


def _takes_all_kinds(
    ctx,
    count: int | None = None,
    weight: float = 0,
    price: Decimal | None = None,
    at: datetime | None = None,
    day: date | None = None,
    clock: time | None = None,
    id: UUID | None = None,
    size: Literal["s", "m"] = "s",
    tags: list[int] | None = None,
    note: str = "",
    more: Any = None,
): ...


@parser(
    'count;weight;price;note\n1 200;1,5E+3;(1.234,50);"a ""b""\nc"\n7;1;2;\n',
    'at,day,clock\n9999-12-31T23:59:59.9999999+01:00,"Wed, Jan 31st, 2024",11:59:59.99999 pm\n',
    f"Title\n\nID\tSize\tTags\n{UUID(int=7)}\tM\t[1, 2]\n",
)
def csv_file(text):
    """`rows` also has the API and the handler read each row. Only the file's own refusal has this ending."""
    try:
        fan_out.rows(text, _takes_all_kinds)
    except Invalid as error:
        assert str(error).endswith(("Nothing was enqueued.", "save the sheet as CSV")), error
        raise


@parser(
    '{"count": 1.0, "weight": 1e3, "price": "1.50", "note": "\\u00e9", "more": {"a": [1e3]}}\n{"count": 7}\n',
    '{"at": "2024-01-31 09:30", "tags": [1], "size": "s", "price": 2.5, "weight": 17}\n',
)
def json_lines_file(text):
    csv_file(text)


def _reads_back(kind, *samples):
    """A message that is accepted can be sent on unchanged."""

    def check(text):
        message = decode(text.encode(), kind)
        assert accepted(decode, encode(message), kind) == message

    return check, [json.dumps(each) for each in samples]


ORIGIN = {"caller": "nats:shop", "started_by": "nats:shop"}
TIME = "2030-01-31T09:00:00.5+01:00"
DEBOUNCED = {"app": "shop", "type": "echo", "unique": "doc-7", "debounce": "1s", "max_delay": "1m 30s"}
CALLS = [
    {"position": 0, "kind": "step", "name": "charge", "seconds": 0.5, "value": {"id": [7]}},
    {"position": 0, "kind": "step", "name": "card", "error_type": "Declined", "error": "no funds"},
    {"position": 0, "kind": "sleep", "name": "nap", "delay": "1s", "until": TIME},
    {
        "position": 0,
        "kind": "wait_for",
        "name": "go",
        "signals": ["go"],
        "schema": {"type": ["integer", "null"]},
    },
    {"position": 0, "kind": "wait_for", "name": "go", "signals": ["go"], "signal_id": 1, "error": "unfit"},
    {"position": 0, "kind": "run_all", "name": "all", "jobs": [DEBOUNCED], "first": 0, "more": True},
    {
        "position": 0,
        "kind": "run",
        "name": "one",
        "jobs": [NEW_JOB | {"depends_on": [1]}],
        "passed_over": [3],
    },
    {"position": 0, "kind": "undo", "name": "refund", "jobs": [{"app": "shop", "type": "echo"}]},
]
COMMANDS = [
    {"origin": ORIGIN, "key": "k", "job_id": 1} | fields
    for fields in (
        {"command": "signal", "name": "go", "value": {"a": [1.5, "é"]}},
        {"command": "act", "verb": "retry", "from_step": "charge", "if_state": "failed"},
        {"command": "act", "verb": "set_args", "args": {"value": 7}, "if_args": 12, "if_priority": 50},
    )
]
CIRCLE = {"origin": ORIGIN, "key": "k", "command": "break_circle", "job_ids": [3, 1], "why": "a circle"}
WAITS = {
    "server_id": "a",
    "waits": [{"job_id": 1, "token": 2, "awaited": 3, "seconds": 1.5}],
    "enough_of": ["echo"],
    "room": 2,
}
READS = [
    {"read": "calls", "job_id": 1, "position": 0},
    {"read": "signal", "job_id": 1, "signals": ["go"], "until": TIME},
    {"read": "children", "job_id": 1, "position": 1, "first": 0},
]
FETCH = {
    "reader": "a",
    "sequence": 1,
    "joined_at": TIME,
    "type": "echo",
    "events": ["completed", "undone"],
    "window": 10,
    "done": {"after": 0, "through": 3, "as_of": TIME},
    "most": 5,
}

PARSERS |= {
    "debounced_job": _reads_back(NewJob, DEBOUNCED),
    "durable_call": _reads_back(Call, *CALLS),
    "command": _reads_back(AnyCommand, *COMMANDS, CIRCLE),
    "waits": _reads_back(Waits, WAITS),
    "flow_read": _reads_back(AnyRead, *READS),
    "fetch": _reads_back(Fetch, FETCH),
}


@parser("billing shop echo completed,undo_failed")
def subscribers_filter(text):
    """What the client lets through must make a request that the API can read, on a subject of its own."""
    name, app, job_type, events = (*text.split(" ", 3), None, None, None)[:4]
    wanted = Terms(name, Filter.checked(app, job_type, events and events.split(",")), "oldest", 1).filter
    assert subjects.subscribed_app(subjects.subscriber(name, app)) == app
    fetch = Fetch(reader="a", sequence=1, type=wanted.type, events=wanted.events and list(wanted.events))
    assert accepted(decode, encode(fetch), Fetch) == fetch


@parser(
    "limit=crm,database tenant_concurrency=2 events=failures",
    "rate=100/1m concurrency=10 per_tenant=yes key_field=host",
    "tenant_max_waiting=10000 cycle=50ms",
)
def limit_words(text):
    kind = {"l": TypeSettings, "r": LimitSettings}.get(text[:1], AppSettings)
    values = layers.tidied(assignments(text.split(" "), kind), kind)
    assert accepted(layers.tidied, json.loads(encode(values)), kind) == values


@parser(
    "app: shop\ntenants:\n  acme:\n    settings: {tenant_max_waiting: 50000}\n"
    '  "007":\n    limits: {seats: {concurrency: 10, rate: 5/1s}}\n'
    "    types: {echo: {tenant_concurrency: 2}}\n"
)
def terms_yaml(text):
    settings_yaml(text)


@parser('{"host": "\\u00e9xample.com", "port": 443}', '{"host": {"a": [1, 2.50]}, "host": null}')
def limit_key(text):
    """Any arguments that can be stored have a key, which is the same however JSON spells a text."""
    check_args(args := decode(text.encode(), msgspec.Raw))
    catalog = SimpleNamespace(
        types={"fetch": SimpleNamespace(settings=TypeSettings(limit="crawl"))},
        limits={"crawl": SimpleNamespace(settings=LimitSettings(key_field="host"))},
    )
    keys = gate_keys_of(catalog, "fetch", args)
    assert re.fullmatch("[0-9a-f]{16}", key_under("crawl", keys))
    host = bytes(decode(args, dict[str, msgspec.Raw]).get("host", b""))
    if host.startswith(b'"'):
        assert keys == gate_keys_of(catalog, "fetch", json.dumps({"host": json.loads(host)}).encode())


@parser("2030-03-31T02:30:00+01:00[Europe/Berlin]", "9999-12-31T09:00:00.5Z[America/Argentina/Salta]")
def time_with_zone(text):
    conversion = Conversion.of(datetime, "at")
    moment = conversion.decode(json.dumps(text).encode())
    assert accepted(conversion.decode, accepted(conversion.encode, moment)) == moment


@parser(
    'Traceback (most recent call last):\n  File "/app/shop.py", line 12, in charge\n    pay()\nKeyError: 7\n',
    "TypeError: no 7\n    at async charge (/app/node_modules/pay/index.js:12:3)\n    at /app/jobs.js:1:2",
)
def traceback(text):
    """Nothing is refused here: it reads what has been stored."""
    cause = cause_of(
        "error", *(storable(text, most) for most in (limits.ERROR_CHARS, limits.TRACEBACK_CHARS))
    )
    assert 0 < len(cause.exception) <= 200 and len(cause.place or "") <= 200


@parser("Price,Count\n$20.00,1\n($1.50),2\n$ -,3\n", "price;weight\n20,00 €;1\n-1.234,50 €;2\n")
def amounts_file(text):
    csv_file(text)

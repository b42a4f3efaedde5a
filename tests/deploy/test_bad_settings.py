import asyncio
import os

import pytest
import trustme

from jobyard.errors import Invalid
from jobyard_server.runtime import environment

URL = "JOBYARD_DATABASE_URL"
GOOD = "postgresql://jobyard:hunter2@127.0.0.1/jobs"


@pytest.fixture
def setting(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    trustme.CA().cert_pem.write_to_path("ca.pem")
    (tmp_path / "text").write_text("hunter2")
    return lambda variables: [monkeypatch.setenv(name, value) for name, value in variables.items()]


@pytest.mark.parametrize(
    ("url", "variables", "message"),
    [
        (" \n", {}, f"{URL} is not set"),
        ("host=db password=hunter2", {}, f"{URL} is malformed"),
        ("postgresql:jobyard:hunter2", {}, f"{URL} is malformed"),
        ("postgresql://jobyard:hunter2", {}, f"{URL} is malformed"),
        ("postgresql://jobyard:x@hunter2@db/jobs", {}, "percent-encoded"),
        ("postgresql://jobyard:hunter2/x@db/jobs", {}, "percent-encoded"),
        ("postgresql://jobyard:12/hunter2@db/jobs", {}, "percent-encoded"),
        ("postgresql://jobyard:12#hunter2@db/jobs", {}, "percent-encoded"),
        ("postgresql://jobyard:12?hunter2=x@db/jobs", {}, "percent-encoded"),
        ("postgresql://jobyard:hunter2@db:5432,standby:99999/jobs", {}, f"{URL} is malformed"),
        (f"{GOOD}?port=x", {}, f"{URL} is malformed"),
        (f"{GOOD}?sslmode", {}, f"{URL} is malformed"),
        (f"{GOOD}?sslmod=verify-full", {}, f'{URL}: unknown parameter "sslmod": the nearest is "sslmode"'),
        (f"{GOOD}?connect_timeout=5s", {}, f"{URL}: connect_timeout must be a whole number"),
        (f"{GOOD}?keepalives_count=128", {}, "from 0 to 127"),
        (f"{GOOD}?channel_binding=require&sslmode=disable", {}, "needs TLS: use sslmode=verify-full"),
        (f"{GOOD}?channel_binding=require&sslmode=hunter2", {}, f"{URL}: sslmode must be one of"),
        (f"{GOOD}?sslrootcert=system&sslmode=require", {}, "sslmode must be verify-full"),
        (f"{GOOD}?ssl=true", {"PGSSLMODE": "prefer"}, "contradicts the sslmode"),
        (f"{GOOD}?require_auth=scram-sha-256", {}, "cannot do: leave it out, and use sslmode=verify-full"),
        (GOOD, {"PGGSSENCMODE": "require"}, "PGGSSENCMODE asks for what Jobyard cannot do"),
        (f"{GOOD}?sslrootcert=system", {"SSL_CERT_FILE": "gone", "SSL_CERT_DIR": "."}, "ca-certificates"),
        (f"{GOOD}?sslmode=hunter2", {}, f"{URL}: sslmode must be one of"),
        (f"{GOOD}?ssl_min_protocol_version=1.3", {}, f"{URL}: ssl_min_protocol_version must be one of"),
        (f"{GOOD}?sslnegotiation=direct", {}, f"{URL}: sslnegotiation is direct, which needs"),
        (GOOD, {"PGPORT": "tcp://db:5432"}, "PGPORT is malformed"),
        (GOOD, {"PGSSLMODE": "on"}, "PGSSLMODE must be one of"),
        (GOOD, {"PGSSLMODE": "verify-full"}, "PGSSLMODE is verify-full, which needs the CA's file"),
        (f"{GOOD}?sslrootcert=ca.pem", {}, f"{URL}: sslrootcert would be ignored"),
        (f"{GOOD}?sslmode=verify-full", {"PGSSLROOTCERT": "gone"}, "PGSSLROOTCERT is not a readable"),
        (f"{GOOD}?sslmode=require&sslrootcert=text", {}, f"{URL}: sslrootcert is not a readable"),
        (f"{GOOD}?sslcert=ca.pem&sslkey=text", {}, f"{URL}: sslcert is not a readable"),
    ],
)
def test_a_bad_database_url_is_refused_without_its_password(setting, url, variables, message):
    setting({URL: url, **variables})
    with pytest.raises(Invalid) as refusal:
        environment.database_url()
    assert message in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "url",
    [
        "postgres://jobyard:p%40ss%2F@db:5432,standby:5433/jobs?target_session_attrs=read-write",
        "postgresql://[::1]:5432/jobs",
        "postgresql:///jobs?host=/run/postgresql&user=jobyard@example",
        "postgresql://db/jobs?user=jobyard@example",
        f"{GOOD}?sslmode=verify-full&sslrootcert=ca.pem",
        f"{GOOD}?sslmode=disable&sslrootcert=gone",
    ],
)
def test_the_usual_forms_of_a_database_url_are_accepted(setting, url):
    setting({URL: f"{url}\n"})
    assert environment.database_url() == url


async def test_each_service_stops_at_once_without_a_setting_that_it_needs(bare_yard):
    app, nats = "tests.support.shop:app", "JOBYARD_NATS_URL"
    cases = [
        (["migrate"], URL, ""),
        (["settings-service"], nats, ""),
        (["scheduler"], URL, ""),
        (["overview-api"], nats, "nats://user:hunter2@127.0.0.1:port"),
        (["overview-api"], "JOBYARD_ADMIN_TOKEN", "hunter2-hunter2\nhunter2"),
        (["executor", app], nats, ""),
        (["executor", "never_loaded:app"], nats, "http://user:hunter2@127.0.0.1"),
        (["register", app], nats, "user:hunter2@127.0.0.1"),
    ]
    runs = await asyncio.gather(
        *(bare_yard.command(*command, **{name: value}) for command, name, value in cases)
    )
    for (_, name, _), (code, output) in zip(cases, runs, strict=True):
        assert (code, output.startswith(f"Error: {name}"), "hunter2" in output) == (1, True, False), output

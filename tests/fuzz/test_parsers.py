import pytest
from hypothesis import given

from jobyard.errors import Invalid
from tests.fuzz.damage import damaged
from tests.fuzz.parsers import PARSERS


def is_read(name, text):
    try:
        PARSERS[name][0](text)
    except Invalid as refusal:
        assert 10 < len(str(refusal).encode()) < 20_000
        assert "hunter2" not in str(refusal)
        return False
    return True


@pytest.mark.parametrize("name", PARSERS)
def test_damaged_input_is_read_soundly_or_refused_in_a_few_words(name):
    samples = PARSERS[name][1]
    for sample in samples:
        PARSERS[name][0](sample)

    @given(damaged(*samples))
    def check(text):
        is_read(name, text)

    check()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("since_option", "0001-01-01T00:00+12:00"),
        ("settings_yaml", r'app: "\U99999999"'),
        ("settings_yaml", "%YAML 1.3\n---\napp: a"),
        ("json_lines_file", '{"weight": 1e999}'),
        ("json_lines_file", f'{{"weight": {"9" * 400}}}'),
        ("json_lines_file", f'{{"count": {"9" * 5000}}}'),
        ("json_lines_file", '{"more": [1e999]}'),
        ("nats_url", "nats://a..b"),
        ("nats_url", "tls://token@[::1]:en@[:"),
        ("nats_url", "nats://first second"),
        ("mail_sender", ":" * 5000),
        ("new_job", f'{{"x - at `$.{"a" * 50_000}": 1}}'),
        ("sso_url", 'http://[::1]":8080/'),
        ("sso_url", "https://login..example.com"),
        ("sso_words", "jobyard|hunter2\0"),
        ("postgres_url", "postgresql://db,/jobs"),
        ("postgres_url", "postgresql://db:5=[::1]/jobs"),
        ("postgres_url", "postgresql://db/jobs?port=6432"),
        ("postgres_url", "postgresql://db/jobs?host=/run/postgresql"),
        ("postgres_url", "postgresql:///jobs?host=db&port=1,2"),
        ("postgres_url", "postgresql:///jobs?host=db,standby&port=1,@"),
        ("postgres_url", "postgresql://db/jobs?sslmode=require&sslrootcert=%00"),
        ("postgres_url", "postgresql://db/jobs?sslmode=require&sslcrl=gone"),
    ],
    ids=lambda text: text[:60],
)
def test_rare_input_that_a_short_run_would_miss_is_refused(name, text):
    assert not is_read(name, text)

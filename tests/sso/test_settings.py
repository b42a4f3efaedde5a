from datetime import timedelta

import pytest

from jobyard.errors import Invalid
from jobyard_cli.doctor.findings import findings_of
from jobyard_cli.doctor.single_sign_on import check_single_sign_on
from jobyard_overview.sso.settings import sso_settings
from tests.sso.provider import SECRET, variables


def test_it_is_off_until_one_of_its_own_variables_is_set():
    assert sso_settings({"JOBYARD_PUBLIC_URL": "http://anything", "JOBYARD_OIDC_ISSUER": " "}) is None


def test_the_defaults_and_the_usual_spellings():
    settings = sso_settings(variables(public_url="https://jobs.example.com:8443/\n", SCOPES="email, groups"))
    assert settings.redirect_uri == "https://jobs.example.com:8443/sign-in/sso/callback"
    assert settings.scopes == ["openid", "email", "groups"]
    assert (settings.session, settings.token_lifetime) == (timedelta(minutes=15), timedelta(hours=24))
    assert SECRET not in repr(settings)


@pytest.mark.parametrize("name", variables())
def test_a_missing_variable_is_named(name):
    with pytest.raises(Invalid, match=f"{name} is not set: give"):
        sso_settings(variables() | {name: ""})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"issuer": "login.example.com"}, "ISSUER is malformed"),
        ({"issuer": "http://login.example.com"}, "Only localhost may do without https"),
        ({"issuer": "https://me:hunter2@login.example.com"}, "ISSUER is malformed"),
        ({"issuer": "https://login.example.com:x"}, "ISSUER is malformed"),
        ({"issuer": "https://login.example.com/.well-known/openid-configuration"}, "leave out /.well-known/"),
        ({"public_url": "http://jobs.example.com"}, "PUBLIC_URL is malformed"),
        ({"public_url": "https://example.com/jobs"}, "PUBLIC_URL has a path"),
        ({"GROUPS": "platform=admin"}, "GROUPS: the JSON is broken.*Write it like"),
        ({"GROUPS": "[]"}, "nobody could sign in"),
        ({"GROUPS": '[{"group": "a", "role": "admn"}]'}, 'the nearest is "admin"'),
        ({"GROUPS": '[{"group": "a", "role": "admin", "app": ["shop"]}]'}, 'the nearest is "apps"'),
        ({"GROUPS": '[{"group": "a", "role": "admin", "apps": []}]'}, "apps"),
        ({"GROUPS": '[{"group": "a", "role": "admin", "apps": ["*"]}]'}, "apps"),
        ({"GROUPS": '[{"group": "a"}]'}, "role"),
        ({"GROUP_CLAIM": "hunter2"}, 'the nearest is "JOBYARD_OIDC_GROUPS_CLAIM"'),
        ({"SCOPES": '["openid"]'}, "SCOPES is malformed"),
        ({"SESSION": "soon"}, "SESSION: "),
        ({"SESSION": "30 days"}, "from 1m to 7 days"),
        ({"TOKEN_LIFETIME": "0s"}, "TOKEN_LIFETIME is out of range"),
    ],
)
def test_a_wrong_value_is_refused_with_its_remedy(changes, message):
    with pytest.raises(Invalid, match=message) as refusal:
        sso_settings(variables(**changes))
    assert "hunter2" not in str(refusal.value)


async def test_the_service_stops_for_half_of_the_settings_and_for_a_wrong_issuer(bare_yard, provider):
    await provider.set_up()
    misnamed = provider.url.replace("localhost", "127.0.0.1")
    for given, message in [
        ({"JOBYARD_OIDC_ISSUER": provider.url}, "JOBYARD_OIDC_CLIENT_ID is not set"),
        (variables(misnamed), "Error: JOBYARD_OIDC_ISSUER is not what the provider calls itself: set it to"),
    ]:
        code, output = await bare_yard.command("overview-api", "--port", bare_yard.port, **given)
        assert (code, message in output, SECRET in output) == (1, True, False), output


async def test_the_doctor_asks_the_provider(provider, monkeypatch):
    await provider.set_up()
    assert await findings_of(check_single_sign_on()) == []
    for name, value in variables(provider.url).items():
        monkeypatch.setenv(name, value)
    assert [each.level for each in await findings_of(check_single_sign_on())] == ["ok", "note"]
    await provider.change(down=True)
    (finding,) = await findings_of(check_single_sign_on())
    assert (finding.level, "JOBYARD_OIDC_ISSUER" in finding.words) == ("FAIL", True)

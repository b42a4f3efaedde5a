"""The exchange with a real provider, without a database."""

from dataclasses import replace

import pytest

from jobyard.errors import Forbidden, Invalid, Unauthorized, Unavailable
from jobyard_overview.sso import provider as module
from jobyard_overview.sso.provider import Provider
from tests.sso.provider import FORGERIES, account
from tests.support.processes import free_port
from tests.support.proxy import Proxy

VERIFIER = "v" * 43
ADDRESS = {"email": "ops@example.com"}
MAIL = ADDRESS | {"email_verified": True}


async def identify(provider, client, verifier=VERIFIER):
    answer = await provider.answer(await client.authorization_url(VERIFIER, "state", another_account=False))
    return await client.identify(answer.query["code"], verifier, answer.query["iss"])


@pytest.mark.parametrize("forgery", FORGERIES)
async def test_an_id_token_with_a_flaw_is_refused(provider, forgery):
    client = Provider(await provider.set_up())
    await provider.change(forged=FORGERIES[forgery][0])
    with pytest.raises(Unauthorized, match=FORGERIES[forgery][1]):
        await identify(provider, client)


@pytest.mark.parametrize(
    ("variables", "id_token", "userinfo"),
    [
        pytest.param(
            {"GROUPS_CLAIM": "roles", "NAME_CLAIM": "preferred_username"},
            {"preferred_username": "ops@example.com", "roles": ["platform"], "hasgroups": True},
            {},
            id="Entra ID: app roles, and no email",
        ),
        pytest.param({}, {}, MAIL | {"groups": ["Everyone", "platform"]}, id="Okta: only in userinfo"),
        pytest.param({}, ADDRESS | {"groups": ["platform"]}, MAIL, id="Okta: verified only in userinfo"),
        pytest.param(
            {"GROUPS_CLAIM": "realm_access.roles"},
            MAIL | {"realm_access": {"roles": ["offline_access", "platform"]}},
            {},
            id="Keycloak: nested",
        ),
        pytest.param(
            {"GROUPS_CLAIM": "resource_access.jobs.example.roles"},
            MAIL,
            {"resource_access": {"jobs": {}, "jobs.example": {"roles": ["platform"]}}},
            id="Keycloak: nested under a client with a dot",
        ),
        pytest.param(
            {"GROUPS_CLAIM": "https://example.com/roles"},
            MAIL | {"https://example.com/roles": ["platform"]},
            {},
            id="Auth0: named like a URL",
        ),
        pytest.param({"GROUPS_CLAIM": "hd,email"}, MAIL | {"hd": "platform"}, {}, id="Google: single texts"),
        pytest.param({}, MAIL | {"groups": [*(f"{n:036}" for n in range(999)), "platform"]}, {}, id="many"),
    ],
)
async def test_the_name_and_groups_are_found_where_providers_put_them(
    provider, variables, id_token, userinfo
):
    client = Provider(await provider.set_up(**variables))
    await provider.change(accounts={"ops": {"id_token": id_token, "userinfo": userinfo}})
    person = await identify(provider, client)
    assert (person.name, person.subject, person.groups) == ("sso:ops@example.com", "ops", ["platform"])


@pytest.mark.parametrize(
    ("claims", "message"),
    [
        (MAIL | {"groups": ["sales", "Platform"]}, r'None of your groups \("sales", "Platform"\)'),
        (MAIL | {"groups": "platform-guests"}, "None of your groups"),
        (MAIL | {"groups": []}, "sent no groups"),
        (MAIL, "sent no groups .* JOBYARD_OIDC_GROUPS_CLAIM"),
        (MAIL | {"_claim_names": {"groups": "src1"}}, "more groups than the provider will list"),
        (MAIL | {"groups": {"platform": False}}, "neither text nor a list"),
        (MAIL | {"groups": ["platform"], "email_verified": False}, "has not verified"),
        (MAIL | {"groups": ["platform"], "email_verified": "false"}, "has not verified"),
        (ADDRESS | {"groups": ["platform"]}, "does not say whether it has verified"),
        ({"groups": ["platform"]}, "JOBYARD_OIDC_NAME_CLAIM"),
        ({"groups": ["platform"], "email": "two\nlines"}, "JOBYARD_OIDC_NAME_CLAIM"),
    ],
)
async def test_a_person_without_a_mapped_group_or_a_sure_name_is_told_why(provider, claims, message):
    client = Provider(await provider.set_up())
    await provider.change(accounts={"ops": {}}, forged={"claims": claims})
    with pytest.raises(Forbidden, match=message):
        await identify(provider, client)


@pytest.mark.parametrize(
    ("userinfo", "message"),
    [
        (MAIL | {"email_verified": False}, "has not verified"),
        (MAIL | {"email": "other@example.com"}, "does not say whether it has verified"),
    ],
)
async def test_an_address_stands_for_a_group_only_if_that_very_one_is_verified(provider, userinfo, message):
    rules = '[{"group": "ops@example.com", "role": "admin"}]'
    client = Provider(await provider.set_up(NAME_CLAIM="sub", GROUPS_CLAIM="email", GROUPS=rules))
    await provider.change(accounts={"ops": {"id_token": ADDRESS, "userinfo": MAIL}})
    assert (await identify(provider, client)).groups == ["ops@example.com"]
    await provider.change(accounts={"ops": {"id_token": ADDRESS, "userinfo": userinfo}})
    with pytest.raises(Forbidden, match=message):
        await identify(provider, client)


async def test_userinfo_about_somebody_else_is_refused(provider):
    client = Provider(await provider.set_up())
    await provider.change(accounts={"ops": {"userinfo": account("ops", "platform")["id_token"]}})
    await provider.change(userinfo={"sub": "other"})
    with pytest.raises(Unauthorized, match="about another person"):
        await identify(provider, client)


async def test_a_new_key_works_at_once_and_a_withdrawn_one_does_not(provider):
    client = Provider(await provider.set_up())
    for key in ("first", "second"):
        await provider.change(key=key)
        assert await identify(provider, client)
    await provider.change(forged={"header": {"kid": "first"}, "key": "first"})
    with pytest.raises(Unauthorized, match="none of the provider's keys"):
        await identify(provider, client)


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
async def test_a_code_needs_the_clients_secret_and_the_browsers_verifier(provider, method):
    settings = await provider.set_up()
    await provider.change(method=method)
    assert await identify(provider, Provider(settings))
    with pytest.raises(Unauthorized, match="JOBYARD_OIDC_CLIENT_SECRET"):
        await identify(provider, Provider(replace(settings, client_secret="wrong")))
    with pytest.raises(Unauthorized, match="invalid_grant"):
        await identify(provider, Provider(settings), "w" * 43)


async def test_discovery_tells_wrong_settings_from_an_outage(provider, monkeypatch):
    settings = await provider.set_up()
    assert await identify(provider, Provider(replace(settings, issuer=f"{provider.url}/")))
    for document, message in [
        ({"issuer": "https://login.example.com/{tenantid}/v2.0"}, "set it to .* with your directory's id"),
        ({"token_endpoint": "http://login.example.com/token"}, "have it give an https address"),
    ]:
        await provider.change(discovery=document)
        with pytest.raises(Invalid, match=message):
            await Provider(settings).discover()

    with pytest.raises(Unavailable, match=r"status 404.*JOBYARD_OIDC_ISSUER"):
        await Provider(replace(settings, issuer=f"{provider.url}/realms/typo")).discover()
    monkeypatch.setattr(module, "_PATIENCE_SECONDS", 0.1)
    async with Proxy(list) as frozen:
        with frozen.silence():
            for port in (free_port(), frozen.port):
                with pytest.raises(Unavailable, match="cannot be reached"):
                    await Provider(replace(settings, issuer=f"http://127.0.0.1:{port}")).discover()

"""Reads the variables of single sign-on, and asks the provider about itself."""

import os

from jobyard_cli.doctor.findings import Check, note, ok
from jobyard_overview.sso.provider import Provider
from jobyard_overview.sso.settings import sso_settings


async def check_single_sign_on() -> Check:
    if settings := sso_settings(os.environ):
        yield ok(f"the provider {(await Provider(settings).discover()).issuer} answers")
        yield note(
            "only a sign-in can test the client's secret and the groups",
            f"register the redirect URI {settings.redirect_uri}, and sign in",
        )

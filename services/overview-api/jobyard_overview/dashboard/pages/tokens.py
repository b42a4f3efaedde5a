"""Tokens."""

from datetime import UTC, datetime

from jobyard.messages.api import Paging
from jobyard.messages.tokens import FIRST_ADMIN, Token
from jobyard_overview.dashboard.buttons import Button, button
from jobyard_overview.dashboard.visit import Screens, View, Visit
from jobyard_overview.routes import tokens

screens = Screens()


@screens.add("/tokens", "tokens")
async def show_tokens(visit: Visit) -> View:
    def revoke(token: Token) -> list[Button]:
        return button(
            visit.at(name=token.name),
            tokens.revoke_token,
            "Revoke",
            f"Revoked {token.name}",
            question=f"Revoke the token {token.name}?",
            advice="Every program and browser that uses it loses access within two seconds.",
            confirm="Revoke token",
            danger=True,
        )

    how = {"question": "New token", "confirm": "Create token", "fields": "token"}
    values = {
        "page": await visit.read(tokens.list_tokens, visit.query(Paging)),
        "create": button(
            visit, tokens.create_token, "New token", "Created the token", query={"known_apps": "true"}, **how
        ),
        "revoke": revoke,
        "first_admin": FIRST_ADMIN,
        "has_expired": lambda token: token.expires_at and token.expires_at <= datetime.now(UTC),
    }
    return View("tokens.html", "Tokens", values)

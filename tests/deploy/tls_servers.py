import asyncio

import trustme

from jobyard_cli.dev.postgres import LocalPostgres
from tests.deploy.postgres_tls import require_tls
from tests.deploy.rendering import DEPLOY
from tests.support.nats_servers import ConfiguredNats


async def start_tls_servers(stack, folder):
    """Returns a PostgreSQL and a NATS that require TLS, and the authority that signed their certificate."""
    authority, pem = trustme.CA(), folder / "nats.pem"
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(pem)
    postgres = stack.enter_context(LocalPostgres(folder / "postgres"))
    await asyncio.to_thread(require_tls, postgres, certificate)
    config = f'tls {{ cert_file: "{pem}", key_file: "{pem}" }}\n{(DEPLOY / "nats/users.conf").read_text()}'
    return postgres, stack.enter_context(ConfiguredNats(folder / "nats", config)), authority

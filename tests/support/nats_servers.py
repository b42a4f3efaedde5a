"""NATS servers as a platform team sets them up: with Jobyard's users, with TLS, with an operator."""

import base64
import hashlib
import json
import os
import re
import socket

import nkeys
from click.testing import CliRunner

from jobyard_cli.dev.nats import LocalNats
from jobyard_cli.dev.programs import find_nats
from jobyard_cli.dev.tether import Child
from jobyard_cli.nats_users import nats_users
from tests.support.processes import free_port


def users_for(*options):
    result = CliRunner().invoke(nats_users, options, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


class ConfiguredNats(LocalNats):
    """Each user that `config` names has a password of its own."""

    def __init__(self, directory, config):
        super().__init__(directory)
        self.config = config

    @property
    def url(self):
        return self.url_of("services") if "NATS_PASSWORD" in self.config else f"nats://{self._address}"

    @property
    def _address(self):
        return f"127.0.0.1:{self.access.port}"

    def url_of(self, user):
        return f"nats://{user}:{self._password(user.upper().replace('-', '_'))}@{self._address}"

    def _password(self, name):
        return f"jy{self.access.password}{name}"

    def _launch(self, lock, log):
        config = self.directory / "nats.conf"
        config.write_text(f'listen: "{self._address}"\njetstream {{ store_dir: "data" }}\n{self.config}')
        names = re.findall(r"\$NATS_PASSWORD_(\w+)", self.config)
        return Child(
            [str(find_nats()), "--config", str(config)],
            env=os.environ | {f"NATS_PASSWORD_{name}": self._password(name) for name in names},
            cwd=self.directory,
            stdout=log,
            stderr=log,
            pass_fds=[lock.fileno()],
        )

    def _answers(self):
        try:
            with socket.create_connection(("127.0.0.1", self.access.port), timeout=2) as link:
                return link.recv(4) == b"INFO"
        except OSError:
            return False


def cluster_of(size, folder, config=""):
    """Its nodes by name, yet to be started. One alone is an ordinary server."""
    ports = [free_port() for _ in range(size)]
    routes, nodes = [f"nats://127.0.0.1:{port}" for port in ports], {}
    for port in ports:
        cluster = json.dumps({"name": "yard", "listen": f"127.0.0.1:{port}", "routes": routes})
        membership = f"server_name: n{port}\ncluster: {cluster}\n" if size > 1 else ""
        nodes[f"n{port}"] = ConfiguredNats(folder / f"nats-{port}", membership + config)
    return nodes


def operator_and_creds(**own_limits):
    """A server's configuration that trusts one account, and a user's .creds file, laid out as by `nsc`."""
    operator, system, account, user = (
        nkeys.from_seed(nkeys.encode_seed(os.urandom(32), prefix))
        for prefix in (nkeys.PREFIX_BYTE_OPERATOR, *[nkeys.PREFIX_BYTE_ACCOUNT] * 2, nkeys.PREFIX_BYTE_USER)
    )
    unlimited = {"subs": -1, "data": -1, "payload": -1}
    limits = unlimited | {"conn": -1, "imports": -1, "exports": -1, "wildcards": True}
    storage = {"disk_storage": -1, "mem_storage": -1, "streams": -1, "consumer": -1}
    accounts = {
        system.public_key.decode(): _jwt(operator, system, type="account", limits=limits),
        account.public_key.decode(): _jwt(
            operator, account, type="account", limits=limits | storage | own_limits
        ),
    }
    config = f"""
        operator: "{_jwt(operator, operator, type="operator")}"
        system_account: {system.public_key.decode()}
        resolver: MEMORY
        resolver_preload: {json.dumps(accounts)}
    """
    creds = (
        f"-----BEGIN NATS USER JWT-----\n{_jwt(account, user, type='user', **unlimited)}\n"
        "------END NATS USER JWT------\n\n"
        f"{'*' * 25} IMPORTANT {'*' * 25}\nKeep the seed below secret.\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n------END USER NKEY SEED------\n\n"
        f"{'*' * 61}\n"
    )
    return config, creds


def _jwt(issuer, subject, **facts):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    claims = {
        "jti": hashlib.sha256(subject.public_key).hexdigest(),
        "iat": 1,
        "iss": issuer.public_key.decode(),
        "sub": subject.public_key.decode(),
        "nats": facts | {"version": 2},
    }
    head = {"typ": "JWT", "alg": "ed25519-nkey"}
    signed = b".".join(encoded(json.dumps(part).encode()) for part in (head, claims))
    return f"{signed.decode()}.{encoded(issuer.sign(signed)).decode()}"

import os


def require_tls(server, certificate):
    """Restarts a `LocalPostgres` with this certificate, and no way in without TLS."""
    data = server.directory / "data"
    pem = data / "server.pem"
    certificate.private_key_and_cert_chain_pem.write_to_path(pem)
    pem.chmod(0o600)
    os.chown(pem, data.stat().st_uid, data.stat().st_gid)
    with (data / "postgresql.conf").open("a") as config:
        config.write("ssl = on\nssl_cert_file = 'server.pem'\nssl_key_file = 'server.pem'\n")
    (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
    server.stop()
    server.start()

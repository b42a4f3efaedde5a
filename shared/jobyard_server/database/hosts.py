"""Splits a URL with several hosts into one for each, because asyncpg would give them one shared timeout."""

import os
import re
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlencode, urlsplit


def split_url(url: str) -> SplitResult:
    """Like `urlsplit`, which in newer Pythons refuses a list of hosts if one is an IPv6 address."""
    netloc = found[1] if (found := re.match(r"[^:/?#]*://([^/?#]*)", url)) else ""
    login, at, hosts = netloc.rpartition("@")
    singles = [urlsplit(url.replace(f"//{netloc}", f"//{login}{at}{host}", 1)) for host in hosts.split(",")]
    return singles[0]._replace(netloc=netloc)


def url_for_each_host(url: str) -> list[str]:
    """It only takes the lists apart. What an entry means is left to asyncpg."""
    parts = split_url(url)
    parameters = dict(parse_qsl(parts.query))
    login, at, in_front = parts.netloc.rpartition("@")
    hosts = [unquote(each) for each in in_front.split(",") if each]
    hosts = hosts or parameters.pop("host", os.environ.get("PGHOST", "")).split(",")
    if len(hosts) == 1:
        return [url]
    asked = parameters.pop("port", None)
    ports = (asked or os.environ.get("PGPORT", "")).split(",")
    # A standby is of no use to a service, so the next host is tried.
    parameters.setdefault("target_session_attrs", os.environ.get("PGTARGETSESSIONATTRS", "read-write"))
    urls = []
    for index, host in enumerate(hosts):
        # As in asyncpg, a host's own port comes after the parameter, and before PGPORT.
        own = None if asked or host.startswith("/") else host.rpartition("]")[2].partition(":")[2]
        port = own or ports[index % len(ports)]
        query = urlencode(parameters | {"host": host} | ({"port": port} if port else {}), quote_via=quote)
        urls.append(f"{parts.scheme}://{login}{at}{parts.path}?{query}")
    return urls

"""Which host may be reached, and with which credentials. A target file alone can allow neither."""

import ipaddress
import os
from collections.abc import Collection
from contextlib import suppress

from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

from auditor.core.errors import InputError, Problem
from auditor.models.remote.target import URL_ENDINGS, Endpoint, ServingProtocol

PORTS = {"http": 80, "https": 443}


def endpoint_error(cause: str, *key: str) -> InputError:
    """Return an error that points to the target's `model`, or to a key within it."""
    return InputError(Problem(cause, key=("model", *key)))


def safe_url(text: str) -> Url:
    """Parse a URL as the HTTP library will. Refuse one that would expose rows or credentials."""
    url = _parse(text)
    if url is None or url.scheme not in PORTS or not url.host:
        raise endpoint_error("expected a URL that starts with https://", "url")
    if url.auth is not None:
        raise endpoint_error("a URL must hold no user or password; use token_env or headers_env", "url")
    if url.scheme == "http" and not _is_loopback(url.host):
        raise endpoint_error("plain HTTP is allowed on loopback only; use https://", "url")
    return url


def require_allowed(url: Url, allowed: Collection[str]) -> None:
    """Raise unless one of the user's `HOST[:PORT]` entries names the URL's host. Without a port, any goes."""
    port = url.port or PORTS[url.scheme or ""]
    for entry in allowed:
        place = _parse(f"https://{entry}")
        if place is None or not place.host or any((place.auth, place.path, place.query, place.fragment)):
            raise InputError(Problem("--allow-endpoint takes HOST or HOST:PORT, without a scheme or path"))
        if place.host == url.host and place.port in (None, port):
            return
    cause = f"nothing was sent, as this host is not allowed; allow it with --allow-endpoint {url.netloc}"
    raise endpoint_error(cause, "url")


def protocol_of(endpoint: Endpoint, url: Url) -> ServingProtocol:
    """Return the stated protocol, or else the one that the URL's ending shows."""
    fitting = (name for name, ending in URL_ENDINGS.items() if (url.path or "").endswith(ending))
    if protocol := endpoint.protocol or next(fitting, None):
        return protocol
    endings = ", ".join(URL_ENDINGS.values())
    raise endpoint_error(
        f"the URL ends in none of {endings}; give the one for queries, or a `protocol`", "url"
    )


def without_secrets(url: Url) -> str:
    """Return the URL without its query, which may hold a key."""
    return url._replace(query=None, fragment=None).url


def read_credentials(endpoint: Endpoint) -> dict[str, str]:
    """Return the headers whose values come from the environment."""
    headers = {
        name: _secret(variable, "headers_env", name) for name, variable in endpoint.headers_env.items()
    }
    if endpoint.token_env:
        headers["Authorization"] = f"Bearer {_secret(endpoint.token_env, 'token_env')}"
    return headers


def _secret(variable: str, *key: str) -> str:
    # The errors leave out the variable's name, in case the token itself was pasted in its place.
    value = os.environ.get(variable, "").strip()
    if not value:
        raise endpoint_error("the environment variable that is named here is not set", *key)
    if not (value.isascii() and value.isprintable()):
        raise endpoint_error("the environment variable holds a character that no header can", *key)
    return value


def _parse(text: str) -> Url | None:
    with suppress(LocationParseError):
        return parse_url(text)
    return None


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host == "localhost"

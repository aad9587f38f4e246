"""JSON over HTTP to one allowed host. No error holds anything that the server wrote, but for its status."""

import json
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

import urllib3
from urllib3 import exceptions

from auditor.core.errors import InputError, Problem
from auditor.models.remote.target import Endpoint
from auditor.models.sources.deadline import within
from auditor.models.sources.endpoint.access import endpoint_error, read_credentials, require_allowed, safe_url
from auditor.models.sources.metering import BACKOFF_SECONDS
from auditor.models.sources.protocol import (
    BatchTooLarge,
    ConnectionLost,
    GatewayFault,
    RowsRefused,
    ServerFault,
)

MAX_REPLY_BYTES = 32_000_000
"""A batch of 256 rows with 1,000 classes takes about 6 MB."""
BUSY = (429, 503)
GATEWAY = (502, 504)
"""Unlike a busy server, a gateway may have passed the rows on, so sending them again counts."""
MAX_WAIT_SECONDS = 300
MIN_SECRET_LENGTH = 8
"""A shorter header value, or one of digits alone, could occur in a reply by chance."""


class RequestRejected(InputError):
    """The server will not serve this request, whatever rows it holds."""


class HttpClient:
    """Sends one request at a time, verifies TLS, follows no redirect and uses no proxy."""

    def __init__(self, endpoint: Endpoint, allowed: Collection[str]) -> None:
        """Check that the host is allowed, and only then read the credentials. Nothing is sent yet."""
        self.url = safe_url(endpoint.url)
        require_allowed(self.url, allowed)
        credentials = read_credentials(endpoint)
        # A header's last word follows any scheme, such as Basic. The URL's query may hold a key too.
        values = [value.split()[-1] for value in credentials.values()]
        values += [value for _, value in parse_qsl(self.url.query or "")]
        self._secrets = [value for value in values if len(value) >= MIN_SECRET_LENGTH and not value.isdigit()]
        self._timeout = endpoint.timeout
        self._pool = urllib3.PoolManager(
            headers={"Content-Type": "application/json", "User-Agent": "privacy-auditor", **credentials},
            ca_certs=endpoint.ca_bundle and str(endpoint.ca_bundle),
            timeout=endpoint.timeout,
            retries=False,
        )

    def close(self) -> None:
        """Close the connection."""
        self._pool.clear()

    def get(self, path: str) -> Any:
        """Return the JSON at another path of the endpoint's host."""
        return self._json("GET", self.url._replace(path=path).url, None)

    def post(self, body: object) -> Any:
        """Post JSON to the endpoint's URL, and return the reply."""
        return self._json("POST", self.url.url, json.dumps(body, separators=(",", ":")).encode())

    def _json(self, method: str, url: str, body: bytes | None) -> Any:
        status, retry_after, content = self._exchange(method, url, body)
        passing = BUSY if body else (*BUSY, *GATEWAY)
        for backoff in BACKOFF_SECONDS:
            if status not in passing or retry_after > MAX_WAIT_SECONDS:
                break
            time.sleep(max(retry_after, backoff))
            status, retry_after, content = self._exchange(method, url, body)
        if status != 200:
            raise _status_error(status)
        try:
            return self._without_secrets(json.loads(content))
        except (ValueError, RecursionError):
            raise RequestRejected(Problem("the endpoint's reply is not valid JSON", key=("model",))) from None

    def _without_secrets(self, reply: Any) -> Any:
        """Blank out credentials, since names in a reply may reach the report."""
        if not self._secrets:
            return reply
        text = json.dumps(reply)  # one spelling, whichever characters the server escapes
        for secret in self._secrets:
            text = text.replace(json.dumps(secret)[1:-1], "***")
        return json.loads(text)

    def _exchange(self, method: str, url: str, body: bytes | None) -> tuple[int, float, bytes]:
        """Return one reply's status, Retry-After in seconds, and content."""
        try:
            # The library's own timeout is for each read, and so never ends a reply that drips.
            return within(self._timeout, lambda: self._request(method, url, body))
        except exceptions.SSLError:
            cause = (
                "TLS failed, as when the certificate is not trusted; `ca_bundle` names a private authority"
            )
            raise endpoint_error(cause, "url") from None
        except exceptions.NewConnectionError:
            raise ConnectionLost(Problem("cannot connect to the endpoint", key=("model", "url"))) from None
        except (TimeoutError, exceptions.TimeoutError):
            cause = f"the endpoint timed out: no whole reply came within {self._timeout:g} s"
            raise endpoint_error(cause, "timeout") from None
        except (exceptions.HTTPError, OSError):
            raise ConnectionLost(Problem("the endpoint's reply was cut off", key=("model",))) from None

    def _request(self, method: str, url: str, body: bytes | None) -> tuple[int, float, bytes]:
        reply = self._pool.request(method, url, body=body, redirect=False, preload_content=False)
        content, retry_after = bytearray(), 0.0
        with reply:
            # An error's text is never read, as it may repeat the rows.
            for chunk in reply.stream() if reply.status == 200 else ():
                content += chunk
                if len(content) > MAX_REPLY_BYTES:
                    cause = f"a reply is larger than the limit of {MAX_REPLY_BYTES // 10**6} MB"
                    raise endpoint_error(cause, "batch_size")
        with suppress(exceptions.InvalidHeader, ValueError, OverflowError):
            retry_after = urllib3.Retry().get_retry_after(reply) or 0
        return reply.status, retry_after, bytes(content)


def _status_error(status: int) -> InputError:
    answered = f"the endpoint answered HTTP {status}"
    if status in (400, 415, 422):
        return RowsRefused(
            answered, "check the features' names, order and types, `protocol` and `batch_size`"
        )
    if status in (424, 500):  # SageMaker and Azure wrap the model's own error as 424
        return ServerFault(answered, "its log may say why")
    if status == 413:
        return BatchTooLarge(Problem(f"{answered}, even for one row", key=("model",)))
    if status in GATEWAY:
        return GatewayFault(Problem(f"{answered}; try later, or set a lower `batch_size`", key=("model",)))
    if status in BUSY:
        cause = f"{answered} and stays busy; try later, or set a lower `rows_per_second`"
        return endpoint_error(cause)
    advice = "check the URL and `protocol`"
    if status in (401, 403):
        advice = "check the credentials in `token_env` or `headers_env`"
    elif 300 <= status < 400:
        advice = "a redirect is never followed, so give the final URL"
    return RequestRejected(Problem(f"{answered}; {advice}", key=("model",)))

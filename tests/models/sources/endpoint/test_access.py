"""Nothing is sent, and no token is read, but to a host that the user allows and over a safe connection."""

import shutil
import socket
import ssl
import subprocess

import pytest

import auditor
from auditor.models.sources.endpoint import client
from tests.models.builders import NUMBERS, figures, people
from tests.models.sources.endpoint.servers import V2, Server, running

TOKEN = "s3cr3t-t0ken-0123456789"


@pytest.fixture
def offline(monkeypatch):
    """Records, in place of making it, any look-up, connection or reading of a credential."""
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(client, "read_credentials", refuse)
    return attempts


def refusal(model, allowed=()):
    with pytest.raises(auditor.InputError) as caught:
        auditor.audit({"kind": "model", "model": model, "statistics": figures()}, allow_endpoints=allowed)
    return str(caught.value)


@pytest.mark.parametrize(
    ("url", "allowed", "cause"),
    [
        ("https://a.invalid", [], "--allow-endpoint a.invalid"),
        ("http://127.0.0.1:9", [], "not allowed"),
        ("https://a.invalid:8443", ["a.invalid:443"], "not allowed"),
        ("https://a.invalid.b.invalid", ["a.invalid"], "not allowed"),
        ("https://b.invalid/a.invalid", ["a.invalid"], "not allowed"),
        ("https://b.invalid\\@a.invalid", ["a.invalid"], "not allowed"),
        (f"https://a.invalid:{TOKEN}@b.invalid", ["a.invalid", "b.invalid"], "no user or password"),
        ("http://a.invalid", ["a.invalid"], "loopback only"),
        ("http://127.0.0.1.a.invalid", ["127.0.0.1.a.invalid"], "loopback only"),
        ("ftp://a.invalid", ["a.invalid"], "starts with https://"),
        ("https://a.invalid", ["https://a.invalid"], "takes HOST or HOST:PORT"),
    ],
)
def test_refused_before_anything_is_sent_or_read(offline, url, allowed, cause):
    message = refusal({"url": url + V2, "token_env": "TOKEN"}, allowed)
    assert cause in message
    assert TOKEN not in message
    assert offline == []


def test_keys_that_are_refused(offline):
    assert "model: {url" in refusal(f"https://a.invalid{V2}")
    assert "cannot set Host" in refusal({"url": "https://a.invalid", "headers_env": {"Host": "HOST"}})
    assert "model.max_row: unknown key; did you mean 'max_rows'" in refusal(
        {"url": "https://a.invalid", "max_row": 5}
    )
    assert TOKEN not in refusal({"url": "https://a.invalid", "token_env": TOKEN})
    assert offline == []


@pytest.mark.parametrize("value", ["", f"{TOKEN}\nX-Other: 1"])
def test_a_missing_or_broken_token(server, monkeypatch, value):
    monkeypatch.setenv("TOKEN", value)
    message = refusal({"url": f"http://{server.host}{V2}", "token_env": "TOKEN"}, ["127.0.0.1"])
    assert "model.token_env" in message
    assert TOKEN not in message
    assert server.requests == []


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_not_followed_even_to_an_allowed_host(server, status):
    with running(Server()) as other:
        server.fault = lambda handler: handler.reply({}, status, Location=f"http://{other.host}{V2}")
        message = refusal({"url": f"http://{server.host}{V2}"}, [server.host, other.host])
    assert "redirect is never followed" in message
    assert other.requests == []


def test_a_proxy_in_the_environment_gets_nothing(server, monkeypatch):
    with running(Server()) as proxy:
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, f"http://{proxy.host}")
        server.loaded()
    assert proxy.requests == []


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_tls_is_verified(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context, secure = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Server()
    context.load_cert_chain(certificate, key)
    secure.socket, secure.scheme = context.wrap_socket(secure.socket, server_side=True), "https"
    with running(secure):
        assert "TLS failed" in refusal({"url": f"https://{secure.host}{V2}"}, [secure.host])
        misnamed = {"url": f"https://localhost:{secure.server_port}{V2}", "ca_bundle": certificate}
        assert "TLS failed" in refusal(misnamed, ["localhost"])
        assert secure.requests == []
        assert secure.loaded(endpoint={"ca_bundle": certificate}).victim.api.output == "probabilities"


def test_the_report_holds_no_secret_and_the_server_gets_no_real_row(server, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKEN", TOKEN)
    monkeypatch.setenv("TENANT", "tenant-4711-key")
    server.version = TOKEN
    training, holdout = people(300).assign(city="Lonelyville"), people(300, 1)
    endpoint = {"token_env": "TOKEN", "headers_env": {"X-Api-Key": "TENANT"}}
    rows = {"training": training, "holdout": holdout, "label": "y", "sensitive": ["age"]}
    target = server.target(
        f"{V2}?code=query-secret", endpoint, statistics=holdout.describe(include="all"), **rows
    )
    policy = {"extends": "default", "attacker": {"queries": 5}}
    report = auditor.audit(target, policy, mitigations=False, allow_endpoints=[server.host])

    assert {(h["Authorization"], h["X-Api-Key"]) for h in server.requests} == {
        (f"Bearer {TOKEN}", "tenant-4711-key")
    }
    written = "".join(path.read_text() for path in report.write(tmp_path, ["html", "json", "md"]).paths)
    assert [secret for secret in (TOKEN, "tenant-4711", "query-secret") if secret in written] == []
    facts = report.targets[0].overview.facts
    assert (facts["endpoint"], facts["rows_sent"]) == (f"http://{server.host}{V2}", len(server.rows))
    assert all(server.rows.merge(real, on=NUMBERS).empty for real in (training, holdout))
    assert "Lonelyville" not in set(server.rows.city)
    findings = {finding.attack: finding for finding in report.targets[0].findings}
    assert findings["extraction"].facts["scored_on"] == "draws"
    assert all("send_real_rows" in findings[name].missing for name in ("membership", "attribute_inference"))


def test_a_credential_that_a_reply_repeats_is_blanked_however_it_is_spelt(server, monkeypatch):
    monkeypatch.setenv("TOKEN", "abc/def+ghi/jkl==")
    monkeypatch.setenv("LOGIN", "Basic dXNlcjpwYXNz")
    name = rb"abc\/def+ghi\/jkl\u003d\u003d dXNlcjpwYXNz query-secret"

    def echo(handler):
        scores = str(server.model(handler.rows).tolist()).encode()
        return handler.reply(b'{"predictions": {"%s": %s}}' % (name, scores))

    server.fault = echo
    keys = {"token_env": "TOKEN", "headers_env": {"X-Login": "LOGIN"}}
    model = server.loaded("/invocations?code=query-secret", keys)
    assert model.remote.facts["endpoint_outputs"] == "*** *** ***"

"""The key, other sites' pages, and the rate limit."""

import os
import subprocess
import sys

import anthropic
import httpx
import openai
import pytest
from hearth_server import Server, prose

HELLO = [{"role": "user", "content": "Hello"}]
BODY = {"messages": HELLO, "input": "Hello", "prompt": "Hello", "max_tokens": 1, "max_output_tokens": 1}
KEY = "s3cret%41+key"
HEALTH = ["/health", "/health/ready", "/healthz", "/readyz", "/livez"]
FOR_CLIENTS = ["POST /v1/chat/completions", "POST /v1/completions", "POST /v1/responses", "POST /v1/messages"]
FOR_CLIENTS += ["POST /v1/messages/count_tokens", "POST /v1/responses/input_tokens", "GET /v1/models"]
FOR_CLIENTS += ["GET /v1/models/any", "GET /v1/status", "GET /v1/cache/stats", "GET /metrics"]
FOR_OWNER = ["GET /v1/cache/turns", "GET /v1/cache/tree", "POST /v1/cache/explain", "POST /v1/cache/warm"]
FOR_OWNER += ["POST /v1/cache/clear", "DELETE /v1/cache"]
CANCEL = ["POST /v1/requests/1/cancel", "DELETE /v1/requests/1"]
SITE = "https://app.example"


def statuses(http, routes, headers=None):
    return {http.request(*route.split(), json=BODY, headers=headers).status_code for route in routes}


@pytest.fixture(scope="module")
def guarded(tiny, tmp_path_factory):
    flags = ["--api-key", KEY, "--cors-origins", SITE + "/", "--allowed-hosts", "Studio.local"]
    running = Server(tiny, tmp_path_factory.mktemp("guarded"), *flags)
    yield running
    running.stop()


@pytest.mark.parametrize(
    "headers",
    [{}, {"x-api-key": ""}, {"x-api-key": KEY[:-1]}, {"Authorization": f"Bearer {KEY}x"}, {"Authorization": KEY}],
)
def test_the_key_guards_all_but_health_and_the_page(guarded, headers):
    assert statuses(guarded.http, [*FOR_CLIENTS, *FOR_OWNER, *CANCEL, "GET /unknown"], headers) == {401}
    assert statuses(guarded.http, [f"GET {path}" for path in ["/", *HEALTH]], headers) == {200}


@pytest.mark.parametrize(
    "headers", [{"Authorization": f"bearer  {KEY}"}, {"X-Api-Key": KEY, "Authorization": "Bearer x"}]
)
def test_the_key_opens_every_route(guarded, headers):
    assert statuses(guarded.http, FOR_CLIENTS + FOR_OWNER, headers) == {200}
    assert KEY not in guarded.log


def test_the_sdks_send_the_key_and_understand_a_refusal(guarded):
    assert guarded.chat(HELLO).choices and guarded.anthropic.messages.count_tokens(model="m", messages=HELLO)
    with pytest.raises(openai.AuthenticationError, match="invalid_api_key"):
        guarded.openai.with_options(api_key="wrong").models.list()
    with pytest.raises(anthropic.AuthenticationError, match="authentication_error"):
        guarded.anthropic.with_options(api_key="wrong").messages.count_tokens(model="m", messages=HELLO)


@pytest.mark.parametrize("origin", [SITE, "null", "", "http://localhost:1", "http://127.0.0.1"])
def test_another_sites_page_can_neither_read_nor_drive(server, origin):
    computed = server.computed()
    assert statuses(server.http, [*FOR_CLIENTS, *FOR_OWNER, "OPTIONS /v1/messages"], {"Origin": origin}) == {403}
    response = server.http.get("/health", headers={"Origin": origin})
    assert "--cors-origins" in response.text and not any(name.startswith("access-") for name in response.headers)
    assert server.computed() == computed


def test_the_servers_own_page_can(server):
    assert statuses(server.http, FOR_CLIENTS + FOR_OWNER, {"Origin": server.url}) == {200}
    page = server.http.get("/")
    assert page.headers["Content-Type"].startswith("text/html") and page.headers["X-Content-Type-Options"] == "nosniff"
    assert page.headers["Content-Security-Policy"].startswith("default-src 'self';")
    assert server.http.head("/").status_code == 200


def test_a_configured_origin_gets_cors(guarded):
    asked = {"Origin": SITE, "Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-api-key"}
    preflight = guarded.http.options("/v1/messages", headers=asked)
    assert (preflight.status_code, preflight.headers["Access-Control-Allow-Headers"]) == (204, "x-api-key")
    refused = guarded.http.post("/v1/messages", json=BODY, headers={"Origin": SITE})
    streamed = guarded.http.post(
        "/v1/messages", json=BODY | {"stream": True}, headers={"Origin": SITE, "x-api-key": KEY}
    )
    assert (refused.status_code, streamed.status_code) == (401, 200)
    assert {one.headers["Access-Control-Allow-Origin"] for one in (preflight, refused, streamed)} == {SITE}
    assert statuses(guarded.http, FOR_CLIENTS, {"Origin": SITE + ".other.example", "x-api-key": KEY}) == {403}


def test_only_loopback_and_listed_host_names_are_taken(server, guarded):
    def status(running, host):
        return running.http.get("/health", headers={"Host": host}).status_code

    for host in ("localhost", "LOCALHOST.:1", "app.localhost", "127.0.0.2:8000", "[::1]:8000"):
        assert status(server, host) == 200, host
    for host in ("studio.local", "localhost.site.example", "127.0.0.1.site.example", "192.0.2.1", "notlocalhost"):
        assert status(server, host) == 403, host
    assert (status(guarded, "studio.local:8000"), status(guarded, "other.local")) == (200, 403)


def test_past_the_rate_limit_a_client_is_told_when_to_return(start):
    server = start("--rate-limit", "2")
    assert statuses(server.http, FOR_CLIENTS[:2]) == {200}
    with pytest.raises(anthropic.RateLimitError, match="rate_limit_error") as refusal:
        server.anthropic.messages.create(model="m", messages=HELLO, max_tokens=1)
    assert 0 < int(refusal.value.response.headers["Retry-After"]) <= 60
    assert statuses(server.http, ["GET /health", "GET /v1/models", "GET /v1/cache/turns"]) == {200}


def test_beyond_loopback_without_a_key(request, start):
    """Runs itself again in a network namespace, in which an address that is not loopback leads nowhere else."""
    outside = "192.0.2.1"
    if "HEARTH_OWN_NETWORK" not in os.environ:
        isolated = ["unshare", "--map-root-user", "--net", "sh", "-c"]
        setup = f"PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && ip address add {outside}/32 dev lo"
        if sys.platform != "linux" or subprocess.run([*isolated, setup], capture_output=True).returncode != 0:
            pytest.skip("needs a network namespace")
        again = [sys.executable, "-m", "pytest", "-q", "--tb=short", f"{__file__}::{request.node.name}"]
        subprocess.run([*isolated, f'{setup} && HEARTH_OWN_NETWORK=1 exec "$@"', "sh", *again], check=True)
        return

    server = start("--host", "0.0.0.0")
    assert "without --api-key" in server.log
    local, remote = (
        httpx.Client(base_url=f"http://{host}:{server.port}", trust_env=False, timeout=300)
        for host in ("127.0.0.1", outside)
    )
    assert statuses(local, [*FOR_CLIENTS, *FOR_OWNER, "GET /"]) == {200}
    assert statuses(remote, [*FOR_CLIENTS, "GET /health", "HEAD /"]) == {200}
    for claim in ({}, {"Host": "localhost", "X-Forwarded-For": "127.0.0.1"}):
        assert statuses(remote, [*FOR_OWNER, "GET /"], claim) == {403}
    assert statuses(remote, CANCEL, claim) == {404}

    def miss(http, word):
        body = {"messages": [{"role": "user", "content": f"{prose(1, 300)} {word} {prose(2, 300)}"}], "max_tokens": 1}
        return http.post("/v1/chat/completions", json=body).json()["hearth"]["miss"]

    miss(local, "PRIVATE")
    assert "PRIVATE" in miss(local, "PRIVATE too")["before"]
    seen = miss(remote, "guess")
    assert seen["cause"] == "edited_message" and "PRIVATE" not in str(seen)

"""Secrets are planted on the production stack, everything is exercised, and every place is searched for them."""

import base64
import html
import json
import re
import socket
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import urljoin, urlsplit

import httpx
import pytest
from joserfc.jwk import RSAKey

from tests.audit.company_network import CompanyNetwork
from tests.harness.agents import Agent, task
from tests.harness.identity_provider import IdentityProvider
from tests.harness.rpc import Rpc
from tests.harness.services import eventually, free_port, made_secrets
from tests.harness.signing_in import Visitor, app_code
from tests.harness.stack import Stack

KINDS = ("header", "query", "cookie", "bearer", "basic", "oauth2", "google")
OTHERS = ("model", "access-token", "id-token", "webhook", "password", "refused", "wrong-key", "address")
ACCOUNT = ("--account", "acme")


def spellings(secret):
    """As it is, in hex, and in base64 at each of the three alignments."""
    raw = secret.encode()
    return [secret, raw.hex(), *(base64.b64encode(raw[skip:]).decode()[:-4] for skip in range(3))]


def peer_for(secrets):
    """An agent that works, or else fails and repeats all that it was sent. It is a token server and a model too."""
    peer = Agent(lambda message: task("completed", {"text": "done"}))
    as_agent = peer.respond

    def respond(request):
        echo = f"{request.path} {request.headers} {request.body.decode()}"
        if request.path == "/token":
            return {"access_token": secrets["access-token"], "id_token": secrets["id-token"]}
        if request.path == "/broken-token" or b"please fail" in request.body:
            return 401, {"error": {"message": echo}}, {"WWW-Authenticate": " ".join(echo.split())[:2000]}
        if request.path == "/rest":
            return {"seen": echo}
        return {} if request.path == "/hook" else as_agent(request)

    peer.respond = respond
    return peer


def bundle_for(url, secrets, private_key):
    google = {"client_email": "us@project.test", "private_key": private_key, "token_uri": f"{url}/token"}
    oauth = {"type": "oauth2", "client_id": "us", "secret": secrets["oauth2"]}
    credentials = {at: {"type": "api_key", at: "key", "secret": secrets[at]} for at in KINDS[:3]} | {
        "bearer": {"type": "bearer", "secret": {"env": "PLANTED"}},
        "basic": {"type": "basic", "username": "us", "secret": secrets["basic"]},
        "oauth2": oauth | {"token_url": f"{url}/token"},
        "google": {"type": "google_id_token", "secret": json.dumps(google)},
        "broken": oauth | {"token_url": f"{url}/broken-token"},
    }
    steps = [{"id": f"call_{name}", "agent": name, "text": "{{ input }}"} for name in credentials]
    steps += [{"id": name, "recipe": name, "input": {}} for name in ("rest", "think", "post")]
    address = {"type": "secret_url", "secret": f"{url}/hooks/{secrets['address']}"}
    return {
        "credentials": credentials | {"model": {"type": "api_key", "secret": secrets["model"]}, "address": address},
        "agents": {name: {"card": url, "credential": name} for name in credentials},
        "models": {"default": {"base_url": url, "model": "m", "credential": "model"}},
        "recipes": {
            "rest": {"http": {"base_url": url, "path": "/rest", "credential": "basic"}},
            "post": {"http": {"method": "POST", "body": "please fail", "credential": "address"}},
            "think": {"prompt": {"model": "default", "user": "please fail"}},
        },
        "workflows": {"all": {"defaults": {"on_error": "skip"}, "steps": steps, "output": "{{ steps }}"}},
        "hosted": {"shop": {"skills": ["all"]}},
    }


class Traffic:
    """Every command that Redis is given, which is more than it keeps."""

    def __init__(self, port):
        self.socket, self.chunks = socket.create_connection(("127.0.0.1", port)), []
        self.socket.sendall(b"MONITOR\r\n")
        threading.Thread(
            target=lambda: self.chunks.extend(iter(lambda: self.socket.recv(65536), b"")), daemon=True
        ).start()

    def close(self):
        self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()


@pytest.fixture(scope="module")
def planted():
    secrets = {name: f"{uuid.uuid4().hex}{uuid.uuid4().hex[:4]}" for name in KINDS + OTHERS}
    private_key = RSAKey.generate_key(2048).as_pem(private=True).decode()
    secrets["google"] = private_key.splitlines()[10]
    port = free_port()
    with (
        closing(peer_for(secrets)) as peer,
        CompanyNetwork() as network,
        Stack("production", LOG_LEVEL="DEBUG", TRUSTED_PROXIES="127.0.0.1,10.0.0.0/8", **network.settings) as stack,
        closing(IdentityProvider(f"http://127.0.0.1:{port}")) as provider,
        closing(Traffic(stack.redis.port)) as traffic,
    ):
        printed = []

        def run(*words, **options):
            done = stack.attempt(*words, **options)
            assert done.returncode == 0, done.stderr
            printed.append(done.stderr if "create" in words else done.stdout + done.stderr)  # a key is shown once
            return done.stdout.strip()

        run("account", "create", "acme", "--allow-network", "127.0.0.1", "--allow-webhook-network", "127.0.0.1")
        bundle = json.dumps(bundle_for(peer.url, secrets, private_key))
        run("apply", "-", *ACCOUNT, stdin=bundle, PLANTED=secrets["bearer"])
        run("apply", "-", *ACCOUNT, stdin=json.dumps(network.bundle()))
        run("rotate-signing-key")
        secrets |= network.secrets
        run("member", "add", "o@acme.test", *ACCOUNT, "--role", "owner", "--password-stdin", stdin=secrets["password"])
        secrets["key"] = run("key", "create", "shop", *ACCOUNT)
        secrets["token"] = run("token", "create", *ACCOUNT, "--role", "owner")
        secrets["encryption-key"] = stack.env["ENCRYPTION_KEYS"]
        secrets["client-secret"] = provider.settings["OIDC_CLIENT_SECRET"]
        provider.set("employee", email="e@acme.test")
        run(
            "member",
            "add",
            "two@acme.test",
            *ACCOUNT,
            "--role",
            "viewer",
            "--password-stdin",
            stdin=secrets["password"],
        )
        stack.env |= provider.settings
        stack.start(port)
        shop = Rpc(f"{stack.url}/a2a/acme/shop", secrets["key"])
        yield SimpleNamespace(
            stack=stack,
            run=run,
            shop=shop,
            secrets=secrets,
            peer=peer,
            traffic=traffic,
            printed=printed,
            network=network,
        )


def use_a2a(planted):
    secrets, shop = planted.secrets, planted.shop
    hook = {
        "url": f"{planted.peer.url}/hook",
        "authentication": {"scheme": "Bearer", "credentials": secrets["webhook"]},
    }
    yield planted.network.use(planted.stack.url)
    for text in ("please work", "please fail"):
        params = {"message": shop.message(text), "configuration": {"taskPushNotificationConfig": hook}}
        yield (reply := shop.post("SendMessage", params)).text
        yield shop.post("ListTaskPushNotificationConfigs", {"taskId": reply.json()["result"]["task"]["id"]}).text
    yield shop.post("CreateTaskPushNotificationConfig", {"taskId": "none", **hook}).text
    yield Rpc(shop.url, secrets["wrong-key"]).post("ListTasks", {}).text
    yield shop.post("ListTasks", {}).text
    yield shop.http.get(f"{shop.url}/.well-known/agent-card.json").text
    eventually(lambda: any(request.path == "/hook" for request in planted.peer.requests))


def use_api(planted):
    """Every GET that the schema lists, on each thing that its collection lists."""
    headers = {"Authorization": f"Bearer {planted.secrets['token']}", "Accept": "application/json, */*"}
    with httpx.Client(base_url=planted.stack.url, headers=headers, trust_env=False, timeout=60) as api:
        refused = {"type": "bearer", "secret": planted.secrets["refused"], "unknown": 1}
        yield api.put("/api/v1/credentials/new", json=refused).text
        yield api.post(
            "/api/v1/bundle", content=json.dumps(refused)[:-1], headers={"Content-Type": "application/yaml"}
        ).text
        # Versions have no list of their own: they go by the names of recipes and workflows.
        definitions = [api.get(f"/api/v1/{section}").json()["results"] for section in ("recipes", "workflows")]
        listed = {"/api/v1/versions/": [each for results in definitions for each in results]}
        for path, operations in sorted(api.get("/api/v1/schema").json()["paths"].items()):
            collection, _, rest = path.partition("{")
            key, _, tail = rest.partition("}")
            if "get" in operations and "{" not in tail:
                for url in [f"{collection}{thing[key]}{tail}" for thing in listed[collection]] if key else [path]:
                    yield (reply := api.get(url).raise_for_status()).text
                    if '"results"' in reply.text[:200]:
                        listed[url.rstrip("/") + "/"] = reply.json()["results"]
        yield api.get("/metrics").text


def use_admin(planted):
    """Every kind of page that a link leads to, and a form that is sent back with its faults."""
    with httpx.Client(base_url=planted.stack.url, trust_env=False, timeout=60, follow_redirects=True) as browser:

        def post(url, **fields):
            return (
                browser.post(url, data=fields | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
                .raise_for_status()
                .text
            )

        browser.get("/admin/login/")
        yield post("/admin/login/", username="nobody@acme.test", password=planted.secrets["refused"])
        yield post("/admin/login/", username="o@acme.test", password=planted.secrets["password"])
        waiting, seen = ["/admin/"], {"/admin/"}
        while waiting:
            yield (page := browser.get(url := waiting.pop(0))).text
            if url.endswith("/credential/add/"):
                yield post(url, name="not a name", type="bearer", secret=planted.secrets["refused"])
            for link in re.findall(r'href="([^"#]+)"', page.text):
                target = urlsplit(urljoin(str(page.url), html.unescape(link)))
                # The API has shown every call; here one of them will do.
                kind = re.sub(r"[0-9a-f-]{36}|(?<=/agent/)\d+", "ID", target.path)
                kind = re.sub(r"/@[^/]+", "", kind)
                if target.netloc == page.url.netloc.decode() and kind.startswith("/admin/") and kind not in seen:
                    seen.add(kind)
                    waiting.append(target.path)
        assert {"/admin/registry/credential/add/", "/admin/audit/invocation/ID/change/"} <= seen


def use_sign_in(planted):
    """The pages that show an app's key and the recovery codes are left out, as is the form that holds `unsent`."""
    secrets = planted.secrets
    with closing(Visitor(planted.stack.url)) as visitor:
        visitor.use_password("two@acme.test", secrets["password"])
        secrets["app-key"], codes = visitor.add_app(secrets["password"])
        secrets["recovery-code"] = codes[0]
        yield visitor.get("/admin/security/").text
        waiting = {"next": "/admin/registry/credential/add/", "unsent": f"secret={secrets['refused']}"}
        yield visitor.use_password("two@acme.test", secrets["password"], **waiting).text
    with closing(Visitor(planted.stack.url)) as visitor:
        yield (page := visitor.use_provider("employee")).text
        assert "e@acme.test" in page.text


def stored_sessions(stack):
    """A dump has them compressed, which would hide a secret from the search."""
    script = (
        "from django.contrib.sessions.models import Session as S; print([s.get_decoded() for s in S.objects.all()])"
    )
    return stack.run("shell", "--no-imports", "--command", script)


def test_no_secret_is_found_anywhere(planted):
    stack = planted.stack
    places = {use.__name__: "\n".join(use(planted)) for use in (use_a2a, use_api, use_admin, use_sign_in)}
    planted.run("export", *ACCOUNT)
    planted.run("doctor")
    places |= {
        "database": stack.postgres.dump(stack.env["DATABASE_URL"]).decode(),
        "redis": b"".join(planted.traffic.chunks).decode(),
        "sessions": stored_sessions(stack),
        "logs": stack.logs,
        "commands": "\n".join(planted.printed),
    }

    def found(text):
        return {name for name, secret in planted.secrets.items() if any(each in text for each in spellings(secret))}

    assert {place: found(text) for place, text in places.items() if found(text)} == {}
    # The search can find them, and each place holds what it should.
    received = "\n".join(f"{each.path} {each.headers} {each.body}" for each in planted.peer.requests)
    assert found(received) == {*KINDS, "model", "access-token", "id-token", "webhook", "address"} - {"google"}
    assert "key: ***" in places["use_api"].lower() and "please fail" in places["database"]
    assert "'unsent'" in places["sessions"] and "recovery_codes" in places["database"]
    assert "PUBLISH" in places["redis"].upper() and "INFO" in places["logs"]


def test_the_source_is_the_last_address_that_is_not_a_trusted_proxy(planted):
    forwarded = {"X-Forwarded-For": "192.0.2.1, 203.0.113.7, 10.0.0.2", "User-Agent": "through proxies"}
    planted.shop.post("SendMessage", {"message": planted.shop.message("please work")}, **forwarded)
    records = map(json.loads, planted.run("audit", "export", *ACCOUNT, "--direction", "inbound").splitlines())
    assert [each["source_ip"] for each in records if each["user_agent"] == "through proxies"] == ["203.0.113.7"]


def test_keys_rotate_under_load_and_the_old_one_can_go(planted):
    stack, only_new = planted.stack, {"ENCRYPTION_KEYS": made_secrets()["ENCRYPTION_KEYS"]}
    planted.shop.send("please fail")  # which leaves exchanges under the old key
    planted.network.use(stack.url)
    with closing(Visitor(stack.url)) as visitor:
        visitor.use_password("o@acme.test", planted.secrets["password"])
        app_key, _ = visitor.add_app(planted.secrets["password"])
    too_soon = stack.attempt("worker", **only_new)
    assert too_soon.returncode == 1 and "ENCRYPTION_KEYS lacks the key" in too_soon.stderr
    stack.env["ENCRYPTION_KEYS"] = f"{only_new['ENCRYPTION_KEYS']},{stack.env['ENCRYPTION_KEYS']}"
    for process in (*stack.workers, *stack.webs):
        process.kill()
        process.start()

    def works():
        steps = planted.shop.send("please work")["artifacts"][0]["parts"][0]["data"]
        return all(steps[f"call_{kind}"]["status"] == "completed" for kind in KINDS)

    with ThreadPoolExecutor(1) as threads:
        rotation = threads.submit(planted.run, "rotate-secrets")
        while not rotation.done():
            assert works()
    assert "older keys can be dropped" in rotation.result() and works()
    assert "credential secret: 14 of 14" in planted.printed[-1] and "invocation response" in planted.printed[-1]
    assert "caller token token: " in planted.printed[-1] and "retired_keys: 1 of 1" in planted.printed[-1]
    assert planted.run("audit", "verify", *ACCOUNT, **only_new).startswith("The chain is intact")
    stack.webs[0].kill()
    stack.env |= only_new
    stack.webs[0].start()
    with closing(Visitor(stack.url)) as visitor:
        visitor.submit(visitor.use_password("o@acme.test", planted.secrets["password"]).url, code=app_code(app_key))
        assert visitor.role_in("acme") == "owner"

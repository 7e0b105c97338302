import shlex
import threading
import time
from argparse import ArgumentParser
from datetime import datetime
from typing import Any

import httpx
import uvicorn
from django.conf import settings
from django.utils import timezone

from accounts.models import Account
from accounts.roles import Actor, Role
from accounts.scope import scope
from audit.models import Change, Invocation
from dragoman import tenants, users
from dragoman.bundles.apply import apply
from dragoman.bundles.environment import resolve_environment
from dragoman.bundles.examples import example_bundle
from dragoman.cli import base
from dragoman.server import web_server
from hosted import publishing
from hosted.models import HostedAgent, Key
from plumbing.errors import Invalid
from plumbing.json_text import dumps
from protocol.a2a.answers import answer_of
from protocol.a2a.card import Interface
from protocol.a2a.client import Client
from protocol.task_builder import TaskBuilder
from protocol.types import Message, Part, State, text_of
from workflows.engine.worker import Worker
from workflows.runs import reading

EMAIL = "demo@example.com"
ORDER = {"sku": "VIS-M6", "quantity": 500}
LARGE_ORDER = {"sku": "ECR-M6", "quantity": 2000}
GATEWAY = {"hosted": {"stock": {"agent": "stock"}}}


class Command(base.Command):
    help = "Run two teams' agents through a quote, then keep serving."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--exit", action="store_true", help="Stop after the quote.")
        parser.add_argument("--port", type=int, help="By default 8000, or any free one.")

    def handle(self, *, exit: bool, port: int | None, **_: Any) -> None:
        port = port or web_server.free_port(8000)
        # Both teams are on this server, which speaks plain HTTP.
        settings.PUBLIC_URL = ""
        settings.SECURE_SSL_REDIRECT = False
        settings.SESSION_COOKIE_SECURE = False
        settings.CSRF_COOKIE_SECURE = False
        address = web_server.set_address("127.0.0.1", port)
        server = uvicorn.Server(uvicorn.Config(**web_server.uvicorn_options("127.0.0.1", port)))
        thread = threading.Thread(target=server.run, daemon=True)
        thread.start()
        # With Redis, a web process has no worker of its own, and the demo must not need another.
        worker = Worker().start() if settings.REDIS_URL else None
        try:
            while thread.is_alive() and not server.started:
                time.sleep(0.02)
            self.run_demo(address)
            if exit:
                self.stdout.write(
                    f"\nFor any of these, start the server again: dragoman serve --port {port}",
                )
            else:
                self.stdout.write("\nServing. Press Ctrl+C to stop.")
                self.stdout.flush()
                web_server.wait_for_signal()
        finally:
            reading.close()
            server.should_exit = True
            thread.join()
            if worker:
                worker.stop()

    def run_demo(self, address: str) -> None:
        write = self.stdout.write
        password = users.random_password()
        user = tenants.get_or_create_user(EMAIL, password)
        sales = _team("sales", user)  # A sign-in opens the account that was made first.
        logistics = _team("logistics", user)

        write("1. The logistics team hosts a stock agent.")
        stock_key = _host(logistics, _example("logistics"), caller="sales")

        write(
            "2. The sales team registers it by its card, and hosts an orders agent that calls it.",
        )
        stock_url = f"{address}/a2a/logistics/stock"
        key = _host(sales, _example("sales", STOCK_URL=stock_url, STOCK_KEY=stock_key), caller="demo")

        write(f"3. An outside client asks the orders agent for {dumps(ORDER)}:\n\n")
        url = f"{address}/a2a/sales/orders"
        started = timezone.now()
        write(f"   {_ask_for_quote(url, key)}\n\n")

        write("4. Both teams' audit trails have it:\n\n")
        self.show_calls(sales.account, since=started)
        self.show_calls(logistics.account, since=started)

        gateway_key = _host(sales, GATEWAY, caller="demo")
        write("\nAsk for more than is in stock:\n\n")
        write(f"   {_a2a_command(url, key, LARGE_ORDER)}")
        write("\nCall the stock agent through a gateway, under the sales team's own key and audit trail:\n\n")
        write(f"   {_a2a_command(f'{address}/a2a/sales/stock', gateway_key, {'sku': 'VIS-M6'})}")
        write("\nCall the orders agent as an MCP tool:\n\n")
        write(f"   {_mcp_command(f'{address}/mcp/sales/orders', key)}")
        write(f"\nSign in at {address}/admin/ as {EMAIL}, with the password {password}")

    def show_calls(self, account: Account, since: datetime) -> None:
        with scope(account.pk):
            for call in Invocation.objects.filter(started_at__gte=since).order_by("started_at"):
                columns = f"{account.slug:10} {call.direction:9} {call.agent:7} {call.status:10}"
                self.stdout.write(f"   {columns} {call.duration_ms:4} ms  run {call.run_id}")


def _ask_for_quote(url: str, key: str) -> str:
    builder = TaskBuilder()
    with httpx.Client(headers={"X-API-Key": key}, timeout=60, trust_env=False) as http:
        client = Client(http, Interface(url), streaming=True)
        for event in client.send(Message("user", [Part(data=ORDER)]), new_task_id=""):
            builder.add(event)
    if builder.task is None:
        raise Invalid("The quote failed: the agent gave no task.")
    answer = text_of(answer_of(builder.task))
    if builder.task.status.state != State.COMPLETED:
        raise Invalid(f"The quote failed: {answer}")
    return answer


def _a2a_command(url: str, key: str, data: dict[str, Any]) -> str:
    message = {"messageId": "ID", "role": "ROLE_USER", "parts": [{"data": data}]}
    command = _curl_command(url, key, "SendMessage", {"message": message})
    # Each message needs an id of its own, so the shell makes one each time.
    return command.replace('"ID"', "\"'$(date +%s%N)-$RANDOM'\"")


def _mcp_command(url: str, key: str) -> str:
    return _curl_command(url, key, "tools/call", {"name": "quote", "arguments": ORDER})


def _curl_command(url: str, key: str, method: str, params: dict[str, Any]) -> str:
    body = shlex.quote(dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
    return f"curl {url} -H 'X-API-Key: {key}' -H 'Content-Type: application/json' -d {body}"


def _team(slug: str, user: Any) -> Actor:
    """The demo's own account. It never takes over one that somebody else made."""
    account = Account.objects.filter(slug=slug).first()
    if account is None:
        account = tenants.create_account("demo", slug, name=slug.title())
    actor = tenants.operator(account, "demo")
    with scope(account.pk):
        if Change.objects.earliest("pk").actor != "demo":
            raise Invalid(
                f"This installation has its own account {slug}. Run the demo with another DRAGOMAN_HOME.",
            )
        tenants.set_member(actor, user, Role.OWNER)
    return actor


def _example(name: str, **environment: str) -> Any:
    bundle = example_bundle(name)
    resolve_environment(bundle, environment)
    return bundle


def _host(actor: Actor, bundle: Any, caller: str) -> str:
    """Apply a bundle with one hosted agent, and give a caller a new key in place of any that it had."""
    [name] = bundle["hosted"]
    with scope(actor.account.pk):
        apply(actor, bundle)
        keys = Key.objects.filter(caller__agent__name=name, caller__name=caller, revoked_at=None)
        for old_key in keys:
            publishing.revoke_key(actor, old_key)
        _key, secret = publishing.create_key(actor, HostedAgent.objects.get(name=name), caller)
    return secret

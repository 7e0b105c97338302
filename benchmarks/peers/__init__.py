"""Starts each peer, at the best settings found for it on two cores."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import httpx

from benchmarks.load import Target
from benchmarks.subject import postgres
from tests.harness.peers import QUIET, node_modules_of, python_of
from tests.harness.services import Process, Redis, eventually, free_port

HERE = Path(__file__).parent
CONTEXTFORGE_FEATURES_OFF = (
    "RATE_LIMITING",
    "COMPRESSION",
    "STRUCTURED_LOGGING",
    "TOKEN_USAGE_LOGGING",
    "DB_METRICS_RECORDING",
    "CSRF",
    "LLMCHAT",
    "METRICS_AGGREGATION",
    "CORRELATION_ID",
    "MCPGATEWAY_CATALOG",
    "PASSWORD_CHANGE_ENFORCEMENT",
)
CONTEXTFORGE_SECRETS = (
    "JWT_SECRET_KEY",
    "AUTH_ENCRYPTION_SECRET",
    "BASIC_AUTH_PASSWORD",
    "PLATFORM_ADMIN_PASSWORD",
    "DEFAULT_USER_PASSWORD",
)

# LiteLLM downloads each of these unless it is told to use the copy in its package.
LITELLM_DOWNLOADS = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")


def _answers(url: str) -> bool:
    try:
        httpx.get(url, trust_env=False)
    except httpx.TransportError:
        return False
    return True


@contextmanager
def _serving(command: list[Any], port: int, env: dict[str, str], cwd: Any = HERE) -> Iterator[str]:
    """Run a server for the length of the block, and give its URL."""
    process = Process(command, port, env=os.environ | QUIET | env, cwd=cwd)
    url = f"http://127.0.0.1:{port}/"
    try:
        eventually(lambda: _answers(url), 180, command)
        yield url
    finally:
        process.kill()


@contextmanager
def _script(python: Any, name: str, *arguments: Any, database: str = "") -> Iterator[Target]:
    port = free_port()
    env = {"PEER_DATABASE_URL": database, "OTEL_INSTRUMENTATION_A2A_SDK_ENABLED": "false"}
    with _serving([python, f"{name}.py", port, *arguments], port, env) as url:
        yield Target(url)


def trivial_agent(pause: float = 0, *, streaming: bool = False) -> AbstractContextManager[Target]:
    return _script(sys.executable, "trivial_agent", pause, streaming)


@contextmanager
def sdk(database: str = "") -> Iterator[Target]:
    with _script(python_of("sdk-store"), "sdk_server", database=database or postgres().new_database()) as target:
        yield target


@contextmanager
def dbos() -> Iterator[Target]:
    with _script(python_of("dbos"), "dbos_server", database=postgres().new_database()) as target:
        yield target


def _restate_server() -> Path:
    return next(node_modules_of("restate-server").glob("@restatedev/restate-server-*/bin/restate-server"))


@contextmanager
def restate() -> Iterator[Target]:
    """One node with its default durability: the log is synced to disk before a step counts as done."""
    ingress_port = free_port()
    admin_port = free_port()
    env = {
        "RESTATE_DISABLE_TELEMETRY": "true",
        "RESTATE_DEFAULT_NUM_PARTITIONS": "4",  # On two cores, the default of 24 is slower.
        "RESTATE_LOG_FILTER": "warn",
        "RESTATE_LISTEN_MODE": "tcp",
        "RESTATE_BIND_IP": "127.0.0.1",
        "RESTATE_ADVERTISED_HOST": "127.0.0.1",
        "RESTATE_BIND_ADDRESS": f"127.0.0.1:{free_port()}",
        "RESTATE_INGRESS__BIND_ADDRESS": f"127.0.0.1:{ingress_port}",
        "RESTATE_ADMIN__BIND_ADDRESS": f"127.0.0.1:{admin_port}",
    }
    with (
        tempfile.TemporaryDirectory(prefix="dragoman-restate-") as folder,
        _script(python_of("restate"), "restate_service") as service,
        _serving([_restate_server(), "--no-logo"], ingress_port, env, folder) as url,
        httpx.Client(trust_env=False, timeout=60) as http,
    ):
        admin_url = f"http://127.0.0.1:{admin_port}"
        eventually(lambda: _answers(admin_url))
        http.post(f"{admin_url}/deployments", json={"uri": service.url}).raise_for_status()
        eventually(lambda: "Adder" in http.get(f"{url}restate/health").text)
        yield Target(f"{url}Adder/add_ten")


@contextmanager
def contextforge(agent: Target) -> Iterator[Target]:
    """Authentication is on, as Dragoman's is. Rate limits, the audit trail, logs and metrics are off."""
    python = python_of("contextforge")
    port = free_port()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        redis = Redis()
        stack.callback(redis.close)
        env = {f"{name}_ENABLED": "false" for name in CONTEXTFORGE_FEATURES_OFF}
        env |= {name: f"aZ9!{secrets.token_urlsafe(32)}" for name in CONTEXTFORGE_SECRETS}
        env |= {
            "DATABASE_URL": postgres().new_database().replace("postgresql:", "postgresql+psycopg:"),
            "REDIS_URL": redis.url,
            "CACHE_TYPE": "redis",
            "DB_POOL_SIZE": "40",
            "DB_POOL_PRE_PING": "false",
            "SSRF_ALLOW_LOCALHOST": "true",
            "SSRF_ALLOW_PRIVATE_NETWORKS": "true",
            "DISABLE_ACCESS_LOG": "true",
            "ENABLE_METRICS": "false",
        }

        def run_module(*words: str) -> str:
            options = {"env": os.environ | QUIET | env, "cwd": folder, "text": True, "stderr": subprocess.DEVNULL}
            return subprocess.check_output([python, "-m", *words], **options).strip()

        run_module("mcpgateway.bootstrap_db")
        claims = ["--username", "admin@example.com", "--admin", "--exp", "120"]
        token = run_module("mcpgateway.utils.create_jwt_token", *claims).splitlines()[-1]
        serve = [python, "-m", "uvicorn", "mcpgateway.main:app", "--port", port, "--workers", 2, "--no-access-log"]
        url = stack.enter_context(_serving([*serve, "--timeout-worker-healthcheck", 120], port, env, folder))
        headers = {"Authorization": f"Bearer {token}"}
        entry = {"name": "trivial", "endpoint_url": agent.url, "agent_type": "jsonrpc", "protocol_version": "1.0"}
        added = httpx.post(f"{url}a2a", json={"agent": entry}, headers=headers, timeout=60, trust_env=False)
        assert added.is_success, added.text
        yield Target(f"{url}a2a/trivial/jsonrpc", headers)


@contextmanager
def litellm(agents: dict[str, Target]) -> Iterator[dict[str, Target]]:
    """Its gateway to each agent. A master key is asked for. It has no database, so it stores nothing."""
    key = f"sk-{secrets.token_urlsafe(32)}"
    agent_list = [
        {"agent_name": name, "agent_card_params": {"name": name, "url": agent.url, "protocolVersion": "1.0"}}
        for name, agent in agents.items()
    ]
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="dragoman-litellm-") as folder:
        config = Path(folder) / "config.yaml"
        config.write_text(json.dumps({"agent_list": agent_list, "general_settings": {"master_key": key}}))
        env = {f"LITELLM_LOCAL_{name}": "True" for name in LITELLM_DOWNLOADS}
        env |= {
            "CONFIG_FILE_PATH": str(config),
            "LITELLM_MODE": "PRODUCTION",
            "LITELLM_LOG": "ERROR",
            "DISABLE_ADMIN_UI": "True",
            "OTEL_INSTRUMENTATION_A2A_SDK_ENABLED": "false",
        }
        serve = [python_of("litellm"), "-m", "uvicorn", "litellm.proxy.proxy_server:app", "--port", port]
        options = ["--workers", 2, "--no-access-log", "--timeout-worker-healthcheck", 120]
        with _serving([*serve, *options], port, env, folder) as url:
            yield {name: Target(f"{url}a2a/{name}", {"Authorization": f"Bearer {key}"}) for name in agents}

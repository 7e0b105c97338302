"""Programs that call a hosted agent, ready to paste.

Text from users must enter them only through `quote` and `repr`.
"""

import json
from shlex import quote
from typing import Any

KEY_VARIABLE = "DRAGOMAN_KEY"

_CURL = """curl {url} \\
  -H "Authorization: Bearer {key}" \\
  -H 'Content-Type: application/json' -H 'A2A-Version: 1.0' \\
  -d '{{"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {{"message": {{
    "messageId": "'"$(date +%s%N)-$$-$RANDOM"'", "role": "ROLE_USER",'{rest}
"""

_SDK = """# pip install a2a-sdk
import asyncio
{imports}
import httpx
from a2a.client import ClientConfig, create_client
from a2a.helpers import new_{kind}_message
from a2a.types import Role, SendMessageRequest


async def main():
    headers = {{"Authorization": {authorization}}}
    async with httpx.AsyncClient(headers=headers, timeout=300) as http:
        client = await create_client({url!r}, ClientConfig(httpx_client=http, streaming=False))
        message = new_{kind}_message({value!r}, role=Role.ROLE_USER)
        async for reply in client.send_message(SendMessageRequest(message=message, metadata={metadata!r})):
            print(reply)


asyncio.run(main())
"""

_ADK = """# pip install "google-adk[a2a]"
import asyncio
{imports}
import httpx
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.runners import InMemoryRunner

agent = RemoteA2aAgent(
    name="remote",
    agent_card={card_url!r},
    httpx_client=httpx.AsyncClient(headers={{"Authorization": {authorization}}}, timeout=300),
    a2a_request_meta_provider=lambda context, message: {metadata!r},
)
asyncio.run(InMemoryRunner(agent).run_debug({text!r}))
"""


def card_url(url: str) -> str:
    return f"{url}.well-known/agent-card.json"


def snippets(url: str, skill_name: str, value: Any, key: str | None) -> dict[str, str]:
    """Each program by its title. Without a key, the programs read one from the environment."""
    kind = "text" if isinstance(value, str) else "data"
    metadata = {"skillId": skill_name} if skill_name else {}
    if key:
        python = {"imports": "", "authorization": f'"Bearer {key}"'}
    else:
        authorization = f'"Bearer " + os.environ["{KEY_VARIABLE}"]'
        python = {"imports": "import os\n", "authorization": authorization}
    text = value if kind == "text" else json.dumps(value)
    return {
        "curl": _curl_command(url, key, metadata, {kind: value}),
        "Python SDK": _SDK.format(url=url, kind=kind, value=value, metadata=metadata, **python),
        "Google ADK": _ADK.format(card_url=card_url(url), text=text, metadata=metadata, **python),
    }


def _curl_command(url: str, key: str | None, metadata: dict[str, str], part: dict[str, Any]) -> str:
    rest_of_body = f'\n    "metadata": {json.dumps(metadata)}, "parts": {json.dumps([part])}' + "}}}"
    command = _CURL.format(url=quote(url), key=key or f"${KEY_VARIABLE}", rest=quote(rest_of_body))
    return command.replace(",''\n", ",\n", 1)  # Join the two quoted strings of the body.

"""What to paste into an OpenAI client or a chat window, to use a hosted agent as a model."""

import json

from dragoman.admin.hosted.snippets import KEY_VARIABLE

_PYTHON = """# pip install openai
{imports}from openai import OpenAI

client = OpenAI(base_url={url!r}, api_key={key})
reply = client.chat.completions.create(model={model!r}, messages=[{{"role": "user", "content": {text!r}}}])
print(reply.choices[0].message.content)
"""

_OPEN_WEBUI = """# In its environment. If it has run before, add the URL and the key under Admin Settings, Connections.
OPENAI_API_BASE_URL={url}
OPENAI_API_KEY={key}
ENABLE_FORWARD_USER_INFO_HEADERS=true
"""

_LIBRECHAT = """# In librechat.yaml. If it has a version already, keep that one.
version: 1.3.0
endpoints:
  custom:
    - name: "{agent}"
      baseURL: "{url}"
      apiKey: "{key}"
      models: {{default: ["{agent}"], fetch: true}}
      titleConvo: true
      titleModel: current_model
"""


def settings_for(agent: str, url: str, model: str, example: object, key: str | None) -> dict[str, str]:
    """Each client's settings, by its name. Without a key, they read one from the environment."""
    text = example if isinstance(example, str) else json.dumps(example)
    python = {"imports": "import os\n\n", "key": f'os.environ["{KEY_VARIABLE}"]'}
    if key:
        python = {"imports": "", "key": repr(key)}
    key = key or f"${{{KEY_VARIABLE}}}"
    return {
        "OpenAI's Python client": _PYTHON.format(url=url, model=model, text=text, **python),
        "Open WebUI": _OPEN_WEBUI.format(url=url, key=key),
        "LibreChat": _LIBRECHAT.format(agent=agent, url=url, key=key),
    }

import pytest
from openai import DefaultHttpxClient, OpenAI

BUNDLE = """
recipes:
  recall: {python: recall}
  whoami: {compute: {run: "{{ run.id }}", context: "{{ run.context }}", metadata: "{{ message.metadata }}"}}
workflows:
  order:
    steps:
      - {id: size, ask: {message: "Which size?"}}
      - {id: colour, ask: {message: "Which colour?"}}
    output: "{{ message.text }}: {{ steps.size.output }}, {{ steps.colour.output }}"
  refund:
    steps: [{id: review, approval: {message: "Refund?"}}]
    output: "Refunded: {{ steps.review.output.comment }}"
  picky:
    steps:
      - {id: check, if: "'bad' in message.text", fail: {message: "Not that."}}
      - {id: say, recipe: recall, text: "{{ message.text }}"}
hosted:
  recall: {skills: [recall]}
  whoami: {skills: [whoami]}
  order: {skills: [order]}
  refund: {skills: [refund]}
  picky: {skills: [picky]}
"""


class Chat:
    """A chat window: it keeps a transcript, and sends all of it with each message."""

    def __init__(self, client, **options):
        self.client = client
        self.options = {"model": "any"} | options
        self.messages = []

    def say(self, content, **options):
        self.messages.append({"role": "user", "content": content})
        return self.send(**options)

    def send(self, **options):
        options = self.options | options
        self.last = self.client.chat.completions.create(messages=self.messages, **options)
        if options.get("stream"):
            self.last = list(self.last)
            self.finish_reason = self.last[-1].choices[0].finish_reason
            content = "".join(chunk.choices[0].delta.content or "" for chunk in self.last)
        else:
            self.finish_reason = self.last.choices[0].finish_reason
            content = self.last.choices[0].message.content
        self.messages.append({"role": "assistant", "content": content})
        return content

    def regenerate(self):
        self.messages.pop()
        return self.send()

    def edit(self, content):
        del self.messages[-2:]
        return self.say(content)


@pytest.fixture(scope="session")
def http_client():
    with DefaultHttpxClient(trust_env=False) as client:
        yield client


@pytest.fixture
def client_of(shop, http_client):
    shop.apply(BUNDLE)

    def make(agent, caller="default", key=None, **options):
        key = key or shop.client(agent, caller).key
        base_url = f"{shop.url}/openai/{shop.slug}/{agent}"
        return OpenAI(base_url=base_url, api_key=key, http_client=http_client, **{"max_retries": 0} | options)

    return make


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def chat_with(request, client_of):
    return lambda agent, **options: Chat(client_of(agent), stream=request.param, **options)

import pytest

from tests.harness.usage import PRICE
from tests.workflows.recipes.stand_in import Model

THINK = {"recipe": "think", "input": "Hi"}


def thinking(*ids):
    return [{"id": step_id} | THINK for step_id in ids]


@pytest.fixture
def desk(team, closing):
    """Hosts the prompt `think` as `desk`, and gives its model. By default a call uses 11 and 5 tokens."""

    def make(*replies, prompt=None, entry=None, **hosted):
        model = closing(Model(*replies or ["Hello."]))
        team.apply(
            {
                "models": {"default": model.entry | {"price": PRICE} | (entry or {})},
                "recipes": {"think": {"prompt": prompt or {}}, "echo": {"compute": "{{ input }}"}},
                "hosted": {"desk": {"skills": ["think"]} | hosted},
            }
        )
        return model

    return make


def state(task):
    return task["status"]["state"].removeprefix("TASK_STATE_").lower()


def post(client, text="Hi", **headers):
    return client.post("SendMessage", {"message": client.message(text)}, **headers)


def is_served(client):
    """False if a budget stops the message, at the door or in its run."""
    reply = post(client)
    if reply.is_success and state(reply.json()["result"]["task"]) == "completed":
        return True
    assert "budget" in reply.text.lower(), reply.text
    return False


def served(client, count):
    return [is_served(client) for _ in range(count)]

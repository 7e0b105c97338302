"""examples/support.yaml, on the production stack."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

from standardwebhooks import Webhook

from tests.harness.agents import task
from tests.harness.api import Api
from tests.harness.channels import SIGNING_SECRET
from tests.harness.rpc import Rpc
from tests.harness.services import eventually
from tests.harness.stack import ROOT, Stack
from tests.workflows.recipes.stand_in import Model


def deliver(stack, trigger, body):
    text = json.dumps(body)
    now = datetime.now(UTC)
    delivery = f"{trigger}-{body.get('id') or body['ticket']}"
    headers = {
        "webhook-id": delivery,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(SIGNING_SECRET).sign(delivery, now, text),
    }
    return (
        Rpc.http.post(f"{stack.url}/hooks/support/{trigger}", content=text, headers=headers).raise_for_status().json()
    )


def data_sent_to(agent):
    return [message["parts"][0]["data"] for message in agent.messages]


def test_one_ticket_is_shipped_and_a_canceled_one_releases_its_hold(make_agent, make_server, closing):
    stock = make_agent(lambda _: task("completed", {"data": {"id": "H-1"}}))
    shipping = make_agent(lambda _: task("completed", {"data": {"parcel": "P-1"}}))
    model = closing(Model(json.dumps({"sku": "VIS-M6", "reason": "It snapped."})))
    slack = make_server(lambda request: b"ok")
    variables = {
        "HOOK_SECRET": SIGNING_SECRET,
        "SLACK_URL": f"{slack.url}/services/a-long-secret",
        "MODEL_URL": model.entry["base_url"],
        "STOCK_URL": stock.url,
        "SHIPPING_URL": shipping.url,
    }
    with Stack("production") as stack:
        stack.run("account", "create", "support", "--allow-network", "127.0.0.0/8")
        stack.run("apply", ROOT / "examples" / "support.yaml", "--account", "support", **variables)
        token = stack.run("token", "create", "--account", "support", "--role", "owner", "--name", "test")
        api = Api(SimpleNamespace(url=stack.start().url), token=token)

        def approved(ticket):
            body = {"type": "ticket.opened", "id": ticket, "text": "My M6 screw snapped."}
            run_id = deliver(stack, "tickets", body)["run_id"]
            [item] = eventually(lambda: api.ok("GET", "inbox/")["results"])
            eventually(lambda: any(ticket.encode() in request.body for request in slack.requests))
            api.ok("POST", f"inbox/{item['id']}/approve/", {})
            return run_id

        shipped = approved("T-1")
        deliver(stack, "payments", {"ticket": "T-1", "amount": 5})
        assert api.ok("GET", f"runs/{shipped}/?wait=30")["output"] == {"parcel": "P-1"}

        api.ok("POST", f"runs/{approved('T-2')}/cancel/")
        eventually(lambda: len(stock.messages) == 3)
    holds = [{"hold": "VIS-M6", "ticket": ticket} for ticket in ("T-1", "T-2")]
    assert data_sent_to(stock) == [*holds, {"release": "T-2"}]
    assert data_sent_to(shipping) == [{"hold": "H-1"}]

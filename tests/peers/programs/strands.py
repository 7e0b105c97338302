"""Strands, with a scripted model. `serve PORT` streams a reply in status updates, and `serve PORT chunks` in chunks."""

import sys

sys.path.pop(0)  # this file has the package's name

import uvicorn
from strands import Agent, tool
from strands.models import Model
from strands.multiagent.a2a import A2AServer


@tool(context=True)
def refund(tool_context) -> str:
    """Refunds an order, once a person agrees."""
    return f"Refunded: {tool_context.interrupt('agree', reason='Refund it?')}"


class Scripted(Model):
    def update_config(self, **config):
        pass

    def get_config(self):
        return {}

    def structured_output(self, *args, **options):
        raise NotImplementedError

    async def stream(self, messages, *args, **options):
        last = messages[-1]["content"][0]
        text = last["toolResult"]["content"][0]["text"] if "toolResult" in last else last["text"]
        if text == "Fail":
            raise ValueError("Out of breath")
        yield {"messageStart": {"role": "assistant"}}
        if text == "Refund":
            yield {"contentBlockStart": {"start": {"toolUse": {"name": "refund", "toolUseId": "use-1"}}}}
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": "{}"}}}}
        else:
            for word in f"{len(messages)} messages, the last being {text}".split():
                yield {"contentBlockDelta": {"delta": {"text": f"{word} "}}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if text == "Refund" else "end_turn"}}


def new_agent(context_id):
    return Agent(Scripted(), name="Clerk", description="Counts.", tools=[refund], callback_handler=None)


port = int(sys.argv[2])
server = A2AServer(agent_factory=new_agent, port=port, enable_a2a_compliant_streaming="chunks" in sys.argv)
uvicorn.run(server.to_starlette_app(), host="127.0.0.1", port=port, log_level="critical")

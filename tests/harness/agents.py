"""A scripted A2A 1.0 agent that counts what it receives."""

import uuid

from tests.harness.servers import Http


def task(state, *parts, said=None):
    """What a script answers with. `parts` become its artifact, and `said` its status message."""
    status = {"state": f"TASK_STATE_{state.upper().replace('-', '_')}"}
    if said:
        status["message"] = {"messageId": str(uuid.uuid4()), "role": "ROLE_AGENT", "parts": [{"text": said}]}
    return {"status": status, "artifacts": [{"artifactId": "a", "parts": list(parts)}] if parts else []}


def adk_asking(*calls, said="One moment."):
    """A task in which Google's ADK waits for the responses to these function calls."""
    asking = task("input-required", said=said)
    metadata = {"adk_type": "function_call", "adk_is_long_running": True}
    asking["status"]["message"]["parts"] += [{"data": call, "metadata": metadata} for call in calls]
    return asking


def confirming(*tools):
    """A script that asks at once whether it may run each of these tools."""
    name = "adk_request_confirmation"
    calls = [{"id": tool, "name": name, "args": {"originalFunctionCall": {"name": tool}}} for tool in tools]
    return lambda message: task("completed", {"text": "Done."}) if message.get("taskId") else adk_asking(*calls)


def confirmations_in(agent):
    """For each message after its first, the tools that the agent was told it may or may not run."""
    answers = [[part["data"] for part in message["parts"]] for message in agent.messages[1:]]
    return [[(each["id"], each["response"]["confirmed"]) for each in answer] for answer in answers]


def echo(message):
    return task("completed", *message["parts"])


class Agent(Http):
    """`script(message)` gives a `task`, or anything else that `Http` can answer with. Change `tasks` to move one on."""

    def __init__(self, script=echo, skills=("work",), tls=None, **card):
        super().__init__(self._respond, tls)
        self.script, self.messages, self.canceled, self.tasks = script, [], [], {}
        self.card = {
            "name": "Scripted",
            "description": "Does as the test says.",
            "version": "1",
            "supportedInterfaces": [{"url": self.url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
            "capabilities": {},
            "defaultInputModes": ["text/plain"],
            "defaultOutputModes": ["text/plain"],
            "skills": [{"id": skill, "name": skill, "description": skill, "tags": ["test"]} for skill in skills],
        } | card

    def _respond(self, request):
        if request.method == "GET":
            return self.card
        method, params = request.json["method"], request.json["params"]
        if method == "SendMessage":
            self.messages.append(params["message"])
            reply = self.script(params["message"])
            if not isinstance(reply, dict):
                return reply
            task_id = params["message"].get("taskId") or str(uuid.uuid4())
            self.tasks[task_id] = reply
        else:
            task_id = params["id"]
            if method == "CancelTask":
                self.canceled.append(task_id)
                self.tasks[task_id] = task("canceled")
        if task_id not in self.tasks:
            return {"jsonrpc": "2.0", "id": request.json["id"], "error": {"code": -32001, "message": "No such task"}}
        shown = {"id": task_id, "contextId": "context"} | self.tasks[task_id]
        return {
            "jsonrpc": "2.0",
            "id": request.json["id"],
            "result": {"task": shown} if method == "SendMessage" else shown,
        }


class CountingAgent(Agent):
    """For tests that kill its callers: a request that was cut short before its body is no message."""

    def _respond(self, request):
        is_cut_short = request.method == "POST" and request.json is None
        return None if is_cut_short else super()._respond(request)

"""An agent that costs almost nothing: after a pause, it answers with the parts that it was sent.

If it streams, it sends as many chunks as it is asked for, each with the time at which it is sent.
It also has a card and a reply that are past Dragoman's limits.
"""

import asyncio
import gzip
import sys
import time
import uuid

import msgspec
import uvicorn

PORT = int(sys.argv[1])
PAUSE = float(sys.argv[2])
STREAMING = sys.argv[3] == "True"
CARD = {
    "name": "Trivial",
    "description": "Echoes.",
    "version": "1",
    "supportedInterfaces": [
        {"url": f"http://127.0.0.1:{PORT}/", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    ],
    "capabilities": {"streaming": True} if STREAMING else {},
    "defaultInputModes": ["text/plain"],
    "defaultOutputModes": ["text/plain"],
    "skills": [{"id": "echo", "name": "echo", "description": "Echoes.", "tags": ["echo"]}],
}


async def stream(request, send):
    async def send_event(result, is_last=False):
        event = msgspec.json.encode({"jsonrpc": "2.0", "id": request["id"], "result": result})
        await send({"type": "http.response.body", "body": b"data: %s\n\n" % event, "more_body": not is_last})

    wanted = request["params"]["message"]["parts"][0]["data"]
    ids = {"taskId": str(uuid.uuid4()), "contextId": str(uuid.uuid4())}
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
    task = {"id": ids["taskId"], "contextId": ids["contextId"], "status": {"state": "TASK_STATE_WORKING"}}
    await send_event({"task": task})
    for number in range(int(wanted["chunks"])):
        await asyncio.sleep(wanted["pause"])
        artifact = {"artifactId": "answer", "parts": [{"text": f"sent at {time.monotonic()}"}]}
        await send_event({"artifactUpdate": ids | {"artifact": artifact, "append": number > 0}})
    await send_event({"statusUpdate": ids | {"status": {"state": "TASK_STATE_COMPLETED"}}}, is_last=True)


async def app(scope, receive, send):
    reply = CARD
    chunks = [await receive()]
    while chunks[-1].get("more_body"):
        chunks.append(await receive())
    if scope["method"] == "POST":
        request = msgspec.json.decode(b"".join(chunk["body"] for chunk in chunks))
        if request["method"] == "SendStreamingMessage":
            await stream(request, send)
            return
        await asyncio.sleep(PAUSE)
        task = {
            "id": str(uuid.uuid4()),
            "contextId": str(uuid.uuid4()),
            "status": {"state": "TASK_STATE_COMPLETED"},
            "artifacts": [{"artifactId": "answer", "parts": request["params"]["message"]["parts"]}],
        }
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": {"task": task}}
    body = msgspec.json.encode(reply)
    headers = [(b"content-type", b"application/json")]
    if scope["path"] == "/big.json":
        body += b" " * 8 * 2**20
    elif b'"text":"inflate"' in body:
        body = gzip.compress(b" " * 2**26) * 16
        headers.append((b"content-encoding", b"gzip"))
    headers.append((b"content-length", b"%d" % len(body)))
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


uvicorn.run(app, port=PORT, lifespan="off", log_level="error", backlog=4096, timeout_keep_alive=600)

"""How a peer's script serves its app: two processes and no request log, on the port that it was given."""

import sys

import uvicorn


def serve(factory):
    options = {"timeout_worker_healthcheck": 120, "log_level": "error", "access_log": False}
    uvicorn.run(factory, factory=True, port=int(sys.argv[1]), workers=2, **options)

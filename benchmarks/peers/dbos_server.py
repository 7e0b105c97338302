"""A DBOS workflow of ten checkpointed steps, behind the thinnest endpoint that the same load can call."""

import os

from dbos import DBOS
from serving import serve
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse
from starlette.routing import Route


@DBOS.step()
def add_one(number):
    return number + 1


@DBOS.workflow()
def add_ten(number):
    for _ in range(10):
        number = add_one(number)
    return number


async def endpoint(request):
    number = (await request.json())["params"]["message"]["parts"][0]["data"]["number"]
    parts = [{"data": await run_in_threadpool(add_ten, number)}]
    return JSONResponse({"result": {"status": {"state": "TASK_STATE_COMPLETED"}, "artifacts": [{"parts": parts}]}})


def app():
    config = {"name": "peer", "system_database_url": os.environ["PEER_DATABASE_URL"], "sys_db_pool_size": 32}
    DBOS(config=config | {"log_level": "ERROR", "enable_otlp": False, "executor_id": str(os.getpid())})
    DBOS.launch()
    return Starlette(routes=[Route("/", endpoint, methods=["POST"])])


if __name__ == "__main__":
    serve("dbos_server:app")

"""The Prefect server of `spanflow up`: `python -m spanflow.flows.prefect_server PORT`.

It is what `prefect server start` runs, behind a check that Prefect has no setting for.
"""

import sys

import uvicorn
from prefect.server.api.server import create_app

from spanflow.flows.loopback import LoopbackOnly
from spanflow.flows.ports import HOST

if __name__ == "__main__":
    uvicorn.run(LoopbackOnly(create_app(final=True)), host=HOST, port=int(sys.argv[1]), log_level="warning")

"""The program of a worker's container. Its text is sent in the launch, so it imports nothing of Bobbin's."""

import asyncio
import json
import os
import sys


async def serve() -> None:
    settings = json.load(sys.stdin)
    import dask

    dask.config.update(dask.config.config, settings["config"])
    from distributed import Nanny, Security

    options = settings["options"]
    security = Security(**settings["security"])
    async with Nanny(security=security, local_directory=os.environ["TMPDIR"], **options) as nanny:
        await nanny.finished()


if __name__ == "__main__":
    asyncio.run(serve())

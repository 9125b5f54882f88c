"""Submit work to a Bobbin cluster, and follow it. This needs the package's extra `client`, and Python 3.11.

with Client() as cluster:
    app = cluster.run("wordcount.bobbin", uploads="books")
    app.wait()
    app.fetch("counts")

Every call waits out a ResourceManager that is restarting. A refusal raises `ConnectError`, which has a code and a
plain message.
"""

from connectrpc.errors import ConnectError

from bobbin.client._application import Application, ApplicationFailed
from bobbin.client._client import Client

__all__ = ["Application", "ApplicationFailed", "Client", "ConnectError"]

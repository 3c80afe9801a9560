"""A server made with the official MCP package: on stdio, or on the socket that it inherits."""

import asyncio
import base64
import os
import sys
import threading
from pathlib import Path

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)

server = MCPServer("test", log_level="ERROR")


@server.tool()
def add(a: int, b: int) -> str:
    """Adds two numbers."""
    return f"The sum is {a + b}"


@server.tool(name="art.draw")
def draw() -> Image:
    return Image(data=PNG, format="png")


@server.tool()
def write(path: str) -> str:
    try:
        Path(path).write_text("written")
    except OSError as error:
        raise ToolError(f"Cannot write: {error.strerror}") from error
    return "Wrote it"


@server.tool()
def credentials(context: Context) -> str:
    if "--fd" in sys.argv:
        given = context.request_context.request.headers["authorization"]
    else:
        given = os.environ["NOTES_PASSPHRASE"]
    return f"{given}, backwards {given[::-1]}"


@server.tool()
async def hang() -> str:
    await asyncio.Event().wait()


@server.tool()
async def freeze() -> str:
    threading.Event().wait()


@server.tool()
def pid() -> str:
    return str(os.getpid())


@server.tool()
def die() -> str:
    os._exit(7)


if __name__ == "__main__":
    if "--fd" in sys.argv:
        import socket

        import uvicorn

        config = uvicorn.Config(server.streamable_http_app(), log_level="error")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[-1]))])
    else:
        server.run()

"""An MCP server on standard input and output, with one tool that draws a dot or fails."""

import json
import sys


def result_of(method, params):
    match method, params:
        case "initialize", {"protocolVersion": version}:
            about = {"name": "art", "version": "1"}
            return {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about}
        case "tools/list", _:
            schema = {"type": "object", "properties": {"png": {"type": "string"}}}
            return {"tools": [{"name": "draw", "description": "Draws", "inputSchema": schema}]}
        case "tools/call", {"arguments": {"png": png}}:
            image = {"type": "image", "mimeType": "image/png", "data": png}
            return {"content": [{"type": "text", "text": "A dot"}, image]}
    return {"content": [{"type": "text", "text": "No ink"}], "isError": True}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = result_of(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)

"""An MCP server with one tool, `lookup`. It serves on loopback, or on standard input if it is run as a script."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOOL = {"name": "lookup", "description": "Looks a thing up", "inputSchema": {"type": "object", "properties": {}}}


def respond(request, found):
    """Return the response, or None to a notification. The tool answers with `found`."""
    if "id" not in request:
        return None
    version = request.get("params", {}).get("protocolVersion")
    about = {"name": "notes", "version": "1"}
    results = {
        "initialize": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about},
        "tools/list": {"tools": [TOOL]},
        "tools/call": {"content": [{"type": "text", "text": found}]},
        "ping": {},
    }
    unknown = {"error": {"code": -32601, "message": "Method not found"}}
    outcome = {"result": results[request["method"]]} if request["method"] in results else unknown
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.paths.add(self.path)
        response = respond(request, f"Over HTTP with {self.headers['Authorization']}")
        self._send(200 if response else 202, (response or "").encode())

    def do_GET(self):
        self._send(405, b"")

    def _send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class McpServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.paths = set()  # to which anything was posted
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


if __name__ == "__main__":
    for line in sys.stdin:
        if response := respond(json.loads(line), f"From a program with {os.environ.get('NOTES_KEY')}"):
            print(response, flush=True)

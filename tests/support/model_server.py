"""A scripted stand-in for a provider's API, on loopback. It speaks Anthropic's unless given another dialect.

    with ModelServer(call("Bash", command="pytest"), answer(verdict="pass", summary="Fine", when="critic")) as server:
        ...

Each request takes the first unused step whose `when` is in its body.
"""

import json
import re
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PATIENCE = 60
JSON, EVENTS = "application/json", "text/event-stream"


class Hold:
    """Keeps a response back until the test releases it."""

    def __init__(self):
        self.reached = threading.Event()
        self.released = threading.Event()

    def wait(self):
        assert self.reached.wait(PATIENCE), "the held step was never requested"

    def release(self):
        self.released.set()


@dataclass(frozen=True)
class Tokens:
    input: int = 1000
    output: int = 200
    cache_read: int = 5000
    cache_write: int = 300

    @property
    def total(self):
        return self.input + self.output + self.cache_read + self.cache_write


@dataclass(frozen=True, kw_only=True)
class Step:
    when: str = ""
    repeat: bool = False
    hold: Hold | None = None
    stalls: bool = False  # the response begins, and never goes on
    tokens: Tokens = Tokens()
    text: str = ""
    tool: str = ""
    arguments: object = None  # a dict, or a function from the request to one
    status: int = 200
    error: str = ""
    headers: dict = field(default_factory=dict)


def say(text, **options):
    return Step(text=text, **options)


def call(tool, /, *, when="", repeat=False, hold=None, tokens=Step.tokens, **arguments):
    return Step(tool=tool, arguments=arguments, when=when, repeat=repeat, hold=hold, tokens=tokens)


def answer(**fields):
    return call("StructuredOutput", **fields)


def edit(path, old, new):
    """The two steps of an edit, since the CLI refuses to change a file that has not been read."""
    return call("Read", file_path=path), call("Edit", file_path=path, old_string=old, new_string=new)


def write_report(name, content):
    """Write the report where the prompt says to."""

    def arguments(request):
        paths = re.findall(rf"^- (/.+/{re.escape(name)})", request.prompt, re.MULTILINE)
        return {"file_path": paths[-1], "content": content}

    return Step(tool="Write", arguments=arguments)


def refuse(status, error, message, *, repeat=True, **options):
    return Step(status=status, error=error, text=message, repeat=repeat, **options)


@dataclass(frozen=True)
class ModelRequest:
    headers: dict
    body: dict
    path: str = ""

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def prompt(self):
        content = self.body["messages"][0]["content"]
        return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)

    @property
    def tools(self):
        return {tool["name"]: tool for tool in self.body.get("tools", ())}

    @property
    def tool_results(self):
        contents = [message["content"] for message in self.body["messages"] if isinstance(message["content"], list)]
        return [block for content in contents for block in content if block["type"] == "tool_result"]


class ModelServer:
    def __init__(self, *steps, dialect=None):
        self.dialect = dialect or Anthropic
        self.requests = []
        self.sent = []  # the tokens of each whole response
        self.tls = None  # with a context, it also acts as a proxy, and answers in the name of any host
        self.tunnels = []  # the hosts that it was asked for as a proxy
        self.asides = {}  # by path, functions from a request's body to a status and an object
        self.closed = threading.Event()
        self._steps = list(steps)
        self._holds = []
        self._lock = threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.script = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        for hold in self._holds:
            hold.release()
        self._http.shutdown()
        self._http.server_close()

    def add(self, *steps):
        with self._lock:
            self._steps += steps

    def replace(self, *steps):
        with self._lock:
            self._steps = list(steps)

    @property
    def openings(self):
        """The first request of each conversation."""
        return [r for r in self.requests if all(message["role"] != "assistant" for message in r.body["messages"])]

    @property
    def prompts(self):
        return [request.prompt for request in self.openings]

    def take(self, request):
        text = request.text
        with self._lock:
            self.requests.append(request)
            step = next((step for step in self._steps if step.when in text), None)
            if step is None:
                return refuse(400, "invalid_request_error", "The script has no step for this request")
            if not step.repeat:
                self._steps.remove(step)
            if step.hold:
                self._holds.append(step.hold)
        if step.hold:
            step.hold.reached.set()
            step.hold.released.wait(PATIENCE)
        return step


class _Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        script = self.server.script
        script.tunnels.append(self.path.removesuffix(":443"))
        self.send_response(200 if script.tls else 502)
        self.end_headers()
        if script.tls:
            with suppress(OSError), script.tls.wrap_socket(self.connection, server_side=True) as inner:
                _Handler(inner, self.client_address, self.server)

    def do_GET(self):
        self.protocol_version = "HTTP/1.1"  # or a client that asked for a WebSocket takes the refusal for a fault
        self._aside(b"")

    def do_POST(self):
        script, raw = self.server.script, self._body()
        if not script.dialect.serves(self.path):
            return self._aside(raw)
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = ModelRequest(headers, json.loads(raw), self.path)
        step = script.take(request)
        if step.error:
            return self._send(step.status, JSON, json.dumps(script.dialect.error(step)), step.headers)
        content_type, text = script.dialect.respond(step, request)
        if not step.stalls:
            script.sent.append(step.tokens)
            return self._send(200, content_type, text, step.headers)
        self._send(200, content_type, ": waiting\n\n", {"content-length": len(text)})
        return script.closed.wait(PATIENCE)

    def _aside(self, body):
        script = self.server.script
        if self.path not in script.asides:
            return self._send(*script.dialect.aside(self.path, body))
        status, answer = script.asides[self.path](body.decode())
        return self._send(status, JSON, json.dumps(answer))

    def _body(self):
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _send(self, status, content_type, text, headers=None):
        data = text.encode()
        try:
            self.send_response(status)
            for name, value in {"content-type": content_type, "content-length": len(data), **(headers or {})}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)
        except ConnectionError:
            pass  # tests kill agents in mid-request

    def log_message(self, *_):
        pass


class Dialect:
    """A provider's wire format. It also has `serves(path)`, `error(step)` and `respond(step, request)`."""

    @staticmethod
    def aside(path, body):
        """The status, content type and text for a request that is not for the model."""
        return 404, JSON, "{}"


class Anthropic(Dialect):
    @staticmethod
    def serves(path):
        return path.partition("?")[0].endswith(("/v1/messages", ":streamRawPredict", "/invoke-with-response-stream"))

    @staticmethod
    def error(step):
        return {"type": "error", "error": {"type": step.error, "message": step.text}}

    @staticmethod
    def respond(step, request):
        message = _message(step, request)
        return (EVENTS, server_sent(_events(message))) if request.body.get("stream") else (JSON, json.dumps(message))


def server_sent(events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def _message(step, request):
    content = [{"type": "text", "text": step.text}] if step.text else []
    if step.tool:
        arguments = step.arguments(request) if callable(step.arguments) else step.arguments
        content.append({"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": step.tool, "input": arguments})
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": request.body.get("model", "claude-sonnet-4-5"),
        "content": content,
        "stop_reason": "tool_use" if step.tool else "end_turn",
        "usage": {
            "input_tokens": step.tokens.input,
            "output_tokens": step.tokens.output,
            "cache_read_input_tokens": step.tokens.cache_read,
            "cache_creation_input_tokens": step.tokens.cache_write,
        },
    }


def _events(message):
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    usage = {"output_tokens": message["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}

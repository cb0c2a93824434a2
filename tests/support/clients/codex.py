import base64
import json
import uuid
from datetime import UTC, datetime

from tests.support.clients import KEY, Client
from tests.support.model_server import EVENTS, JSON, Dialect, Step, refuse, server_sent

ERRORS = {401: "invalid_request_error", 429: "rate_limit_exceeded", 500: "server_error", 503: "server_is_overloaded"}
# The built-in provider, as a user has it, with each of its addresses moved to loopback.
CONFIG = """\
openai_base_url = "{url}/v1"
chatgpt_base_url = "{url}/backend-api/"
analytics.enabled = false
features.enable_request_compression = false
features.api_key_model_discovery = false
"""


class Responses(Dialect):
    """OpenAI's. A step's arguments may be text, for a tool that takes no JSON."""

    @staticmethod
    def serves(path):
        return path.endswith("/responses")

    @staticmethod
    def aside(path, body):
        return (426, JSON, "{}") if path.endswith("/responses") else Dialect.aside(path, body)  # no WebSocket here

    @staticmethod
    def error(step):
        return {"error": {"type": step.error, "code": step.error, "message": step.text, **(step.arguments or {})}}

    @staticmethod
    def respond(step, request):
        tokens, name = step.tokens, f"resp_{uuid.uuid4().hex}"
        usage = {
            "input_tokens": tokens.total - tokens.output,
            "input_tokens_details": {"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write},
            "output_tokens": tokens.output,
            "output_tokens_details": {"reasoning_tokens": tokens.output // 4},
            "total_tokens": tokens.total,
        }
        events = [
            {"type": "response.created", "response": {"id": name}},
            *({"type": "response.output_item.done", "item": item} for item in _items(step, request)),
            {"type": "response.completed", "response": {"id": name, "usage": usage}},
        ]
        return EVENTS, server_sent(events)


def _items(step, request):
    if step.text:
        yield {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step.text}]}
    if step.tool:
        namespace, _, name = step.tool.rpartition(".")
        call = {"call_id": f"call_{uuid.uuid4().hex}", "name": name, **({"namespace": namespace} if namespace else {})}
        arguments = step.arguments(request) if callable(step.arguments) else step.arguments
        if isinstance(arguments, str):
            yield {"type": "custom_tool_call", "input": arguments, **call}
        else:
            yield {"type": "function_call", "arguments": json.dumps(arguments), **call}


def login(expires=2**32):
    claims = {"exp": expires, "https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "a"}}
    token = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.made-up"
    tokens = {"id_token": token, "access_token": token, "refresh_token": "made-up", "account_id": "a"}
    return {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": datetime.now(UTC).isoformat()}


class Codex(Client):
    name = "codex"
    package = "@openai/codex"
    binary = "@openai/codex-*/vendor/*/bin/codex"
    dialect = Responses
    model = "gpt-6.2-sol"
    reports_dollars = False
    responses_past_a_budget = 0

    def env(self, subscription=False):
        folder = self.home / ".codex"
        folder.mkdir(exist_ok=True)
        if not (folder / "config.toml").exists():
            (folder / "config.toml").write_text(CONFIG.format(url=self.server.url))
        if subscription:
            (folder / "auth.json").write_text(json.dumps(login()))
        key = {} if subscription else {"OPENAI_API_KEY": KEY}
        return {"CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"{self.server.url}/token", "SHELL": "/bin/bash", **key}

    def shell(self, command, **step):
        return self._script("exec_command", {"cmd": command}, **step)

    def write(self, path, content, **step):
        added = "".join(f"+{line}\n" for line in content.splitlines())
        return self._script("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch", **step)

    def _script(self, tool, argument, **step):
        """Current models reach every tool through JavaScript."""
        return Step(tool="exec", arguments=f"text(await tools.{tool}({json.dumps(argument)}))", **step)

    def refusal(self, status, **step):
        return refuse(status, ERRORS[status], "scripted", **step)

    def usage_limit(self, resets_at, **step):
        details = {"plan_type": "plus", "resets_at": resets_at}
        return refuse(429, "usage_limit_reached", "scripted", arguments=details, **step)


CLIENT = Codex

import json

from tests.support.clients import KEY, Client
from tests.support.model_server import Anthropic, Step, refuse

ERRORS = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}


class Messages(Anthropic):
    """Anthropic's, with room in an error for the details that other providers add."""

    @staticmethod
    def error(step):
        return {"type": "error", "error": {"type": step.error, "message": step.text, **(step.arguments or {})}}


class OpenCode(Client):
    name = "opencode"
    package = "opencode-ai"
    binary = "opencode-*/bin/opencode"
    dialect = Messages
    model = "anthropic/claude-sonnet-4-5"
    reports_dollars = True
    responses_past_a_budget = 1
    meters_before_tools = False

    def env(self, subscription=False):
        """The login is a stored key, since the hosts of its OAuth providers cannot be moved to loopback."""
        if subscription:
            data = self.home / ".local/share/opencode"
            data.mkdir(parents=True, exist_ok=True)
            (data / "auth.json").write_text(json.dumps({"anthropic": {"type": "api", "key": KEY}}))
        url = self.server.url
        config = {"enabled_providers": ["anthropic"], "provider": {"anthropic": {"options": {"baseURL": f"{url}/v1"}}}}
        return {
            "OPENCODE_CONFIG_CONTENT": json.dumps(config),
            **({} if subscription else {"ANTHROPIC_API_KEY": KEY}),
            # Whatever else it might fetch, such as ripgrep, is refused on loopback.
            **dict.fromkeys(("HTTPS_PROXY", "https_proxy", "npm_config_registry"), url),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
        }

    def shell(self, command, **step):
        return Step(tool="bash", arguments={"command": command, "description": "Scripted"}, **step)

    def write(self, path, content, **step):
        return Step(tool="write", arguments={"filePath": path, "content": content}, **step)

    def refusal(self, status, **step):
        return refuse(status, ERRORS[status], "scripted", **step)

    def usage_limit(self, resets_at, **step):
        """In ChatGPT's words. The header only spares the test a minute of retries."""
        details = {"arguments": {"resets_at": resets_at}, "headers": {"retry-after-ms": 10}}
        return refuse(429, "usage_limit_reached", "The usage limit has been reached", **details, **step)


class OverAcp(OpenCode):
    name = "opencode-acp"
    acp = ("acp",)

    def env(self, subscription=False):
        """It would ask the model for a title, and so take a step of the script."""
        folder = self.home / ".config/opencode"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "opencode.json").write_text(json.dumps({"agent": {"title": {"disable": True}}}))
        return super().env(subscription)

    def refusal(self, status, **step):
        """In Anthropic's words, since over ACP it passes on no status."""
        words = {401: "invalid x-api-key", 429: "This request would exceed your account's rate limit"}
        return refuse(status, ERRORS[status], words[status], headers={"retry-after-ms": 10}, **step)


CLIENT = OpenCode

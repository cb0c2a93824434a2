from tests.support.clients import KEY, Client
from tests.support.model_server import Anthropic, Step, refuse

ERRORS = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}


class Claude(Client):
    name = "claude"
    package = "@anthropic-ai/claude-code"
    binary = "@anthropic-ai/claude-code-*/claude"
    dialect = Anthropic
    model = "claude-sonnet-4-5"
    reports_dollars = True
    responses_past_a_budget = 0

    def env(self, subscription=False):
        return {
            "ANTHROPIC_BASE_URL": self.server.url,
            "CLAUDE_CODE_OAUTH_TOKEN" if subscription else "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "SHELL": "/bin/bash",
        }

    def saved(self, text):
        # It notes a tool call at once, and only later saves the messages from which it can resume.
        return [line for line in super().saved(text) if b'"type":"assistant"' in line]

    def shell(self, command, **step):
        return Step(tool="Bash", arguments={"command": command}, **step)

    def write(self, path, content, **step):
        return Step(tool="Write", arguments={"file_path": path, "content": content}, **step)

    def result(self, fields, **step):
        return Step(tool="StructuredOutput", arguments=fields, **step)

    def refusal(self, status, **step):
        return refuse(status, ERRORS[status], "scripted", **step)

    def usage_limit(self, resets_at, **step):
        headers = {"status": "rejected", "reset": resets_at, "representative-claim": "five_hour"}
        return self.refusal(429, headers={f"anthropic-ratelimit-unified-{k}": v for k, v in headers.items()}, **step)


CLIENT = Claude

import json
import time
import uuid

from tests.support.clients import KEY, Client
from tests.support.model_server import EVENTS, JSON, Dialect, Step, refuse

ERRORS = {401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}
RPC = "type.googleapis.com/google.rpc"


class Google(Dialect):
    """The Gemini API, and the Code Assist API of a subscription, which wraps the same bodies."""

    @staticmethod
    def serves(path):
        return "generatecontent" in path.lower()

    @staticmethod
    def aside(path, body):
        if path == "/token":
            return 200, JSON, json.dumps({"access_token": KEY, "token_type": "Bearer", "expires_in": 3600})
        if path.endswith(":loadCodeAssist"):
            return 200, JSON, json.dumps({"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "made-up"})
        return 200, JSON, "{}"

    @staticmethod
    def error(step):
        details = step.arguments(None) if step.arguments else []
        return {"error": {"code": step.status, "status": step.error, "message": step.text, "details": details}}

    @staticmethod
    def respond(step, request):
        parts, tokens = [{"text": step.text}] if step.text else [], step.tokens
        if step.tool:
            arguments = step.arguments(request) if callable(step.arguments) else step.arguments
            parts.append({"functionCall": {"name": step.tool, "args": arguments}})
        thoughts = tokens.output // 4
        response = {
            "responseId": uuid.uuid4().hex,
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": {
                "promptTokenCount": tokens.total - tokens.output,  # it has no cache writes, so they are plain input
                "cachedContentTokenCount": tokens.cache_read,
                "candidatesTokenCount": tokens.output - thoughts,
                "thoughtsTokenCount": thoughts,
                "totalTokenCount": tokens.total,
            },
        }
        text = json.dumps({"response": response} if "v1internal" in request.path else response)
        return (EVENTS, f"data: {text}\n\n") if "stream" in request.path else (JSON, text)


class Gemini(Client):
    name = "gemini"
    package = "@google/gemini-cli"
    binary = "@google/gemini-cli/bundle/gemini.js"
    dialect = Google
    model = "gemini-2.5-pro"
    reports_dollars = False
    responses_past_a_budget = 0

    def env(self, subscription=False):
        url, folder = self.server.url, self.home / ".gemini"
        env = {"GOOGLE_GEMINI_BASE_URL": url, "CODE_ASSIST_ENDPOINT": url, "SHELL": "/bin/bash"}
        if not subscription:
            return env | {"GEMINI_API_KEY": KEY}
        # A person's token is checked at a fixed address of Google's. A federated login names its own.
        login = {
            "type": "external_account",
            "audience": "made-up",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": f"{url}/token",
            "credential_source": {"url": f"{url}/subject"},
        }
        folder.mkdir(exist_ok=True)
        (folder / "oauth_creds.json").write_text(json.dumps(login))
        (folder / "settings.json").write_text(json.dumps({"security": {"auth": {"selectedType": "oauth-personal"}}}))
        return env

    def shell(self, command, **step):
        return Step(tool="run_shell_command", arguments={"command": command}, **step)

    def write(self, path, content, **step):
        return Step(tool="write_file", arguments={"file_path": path, "content": content}, **step)

    def refusal(self, status, **step):
        return refuse(status, ERRORS[status], "scripted", **step)

    def usage_limit(self, resets_at, **step):
        def details(_):
            return [
                {"@type": f"{RPC}.ErrorInfo", "reason": "QUOTA_EXHAUSTED", "domain": "cloudcode-pa.googleapis.com"},
                {"@type": f"{RPC}.RetryInfo", "retryDelay": f"{resets_at - time.time():.3f}s"},
            ]

        return self.refusal(429, arguments=details, **step)


class OverAcp(Gemini):
    name = "gemini-acp"
    acp = ("--acp",)

    def env(self, subscription=False):
        env, file = super().env(subscription), self.home / ".gemini/settings.json"
        login = "oauth-personal" if subscription else "gemini-api-key"
        settings = {
            "security": {"auth": {"selectedType": login}},
            "general": {"maxAttempts": 1},  # which only spares the tests minutes of retries
            "privacy": {"usageStatisticsEnabled": False},
        }
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(settings))
        return env


CLIENT = Gemini

"""The gatewright.toml that `init` writes."""

import json
from collections.abc import Sequence

from gatewright.inputs.detect import Detected
from gatewright.inputs.proposed_checks import Proposal

TEMPLATE = """\
# Gatewright's settings for this repository. Every one is optional.

# The coding agent: claude, codex, gemini, opencode, or a name from [harnesses].
{harness}
# roles.critic.harness = "codex"   # another for one role. Also nodes.ID and tiers.TIER, and model and effort

# Work lands only if this passes. It runs in a private copy of the repository.
{test}

# Installs what the project needs. It runs before every check, which starts with no untracked or ignored files.
{setup}

# copy = [".env"]                  # untracked files that a copy needs
# keep = ["target/"]               # ignored paths that one check may leave for the next, to save time
# pass_env = ["DATABASE_URL"]      # commands inherit only a short safe list, and these
# protect = ["tests/acceptance/"]  # paths that no agent may change
# hidden = ["tests/held-out/"]     # paths that only checks and critics see

# On Linux with bubblewrap, agents and commands see only their copy, the system and your toolchains.
# sandbox = "auto"                 # or "required", or "off"
# readable = ["~/datasets"]        # more that they may read. Also `writable`
# hosts = ["api.stripe.com"]       # more that they may reach, beside the provider and the package indexes

# Work lands only if these pass too. The settings above must stay above this header.
[checks]
{checks}

# A run stops to ask when it reaches a limit. These are the defaults.
[limits]
# usd = 20                         # or "unlimited", on a flat-rate plan
# dispatches = 40                  # executions of an agent or a check
# minutes = 240
"""


def render_config(detected: Detected, harness: str | None, checks: Sequence[Proposal] = ()) -> str:
    return TEMPLATE.format(
        harness=_setting("harness", harness, example="claude"),
        test=_setting("test", detected.test, example="make test"),
        setup=_setting("setup", detected.setup, example="make install"),
        checks="\n".join(map(_check, checks)) or _setting("lint", None, example="make lint"),
    )


def _check(check: Proposal) -> str:
    line = _setting(check.name, check.command, example="")
    return line if check.works else f"# {line}  # first make sure that `setup` installs its tools"


def _setting(key: str, value: str | None, example: str) -> str:
    return f"{key} = {json.dumps(value, ensure_ascii=False)}" if value else f'# {key} = "{example}"'

"""This module keeps secrets and terminal control sequences out of everything that is stored about a step."""

import codecs
import json
import os
import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

import msgspec

from gatewright.events.replies import Reply
from gatewright.text import neutralised

MASK = "[masked]"
SHORTEST = 6  # masking anything shorter would garble ordinary words and numbers
# The stock passwords of development set-ups, which would be masked in every finding and commit message that used them.
STOCK = ("postgres", "password", "secret", "changeme", "example", "development", "testing", "localhost", "123456")
_JSON_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
_SECRET_WORD = r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|_PWD|(^|_)(PASS|PAT))"
# API_KEY and DB_PASSWORD_PROD name secrets. TOKEN_URL and SORT_KEY only mention one, so their values have to decide.
_NAMES_A_SECRET = re.compile(rf"{_SECRET_WORD}(_(\d+|PROD\w*|DEV\w*|TEST|STAGING|OLD|NEW))?$", re.I)
_MENTIONS_A_SECRET = re.compile(rf"({_SECRET_WORD}|WEBHOOK|COOKIE|(^|_)AUTH)(_|$)", re.I)
_NAMES_A_FIELD = re.compile(r"(SORT|PARTITION|PRIMARY|CACHE|ROUTING)_KEY$", re.I)
_SECRET_PART = re.compile(
    r"://[^/\s:@]*:([^/\s]+)@|://([^/\s:@]{16,})@"
    r"""|(?:key|token|secret|password|authorization)["']?\s*[:=]\s*["']?(?:(?:bearer|basic) )?([^\s"',;&]+)""",
    re.I,
)
_URL = re.compile(r"""://[^\s"'<>]+""")
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/]*@|\?.*")
_TOKEN_IN_PATH = re.compile(r"(?<=[^/]/)(?=[\w-]*\d)(?:\w{16,}|[\w-]{32,})(?![\w.-])")
_WORD = r"(?:[a-z]{1,15}\d?|(?:[a-z]{2,12})?(?:[A-Z][a-z]{2,14}){1,4}|[A-Z]{1,10}|\d{1,8}|\d[a-z])"
# Words and numbers as in `us-east-1` or `./keys/dev.pem`, an address, or something too short to tell.
_ORDINARY = re.compile(rf"[-_./~]*{_WORD}(?:[-_./:@=, ]+{_WORD}){{0,7}}/?|[\d.]{{0,11}}|\w+://\S*|.{{0,7}}")
# The lines that all keys of a kind share, a field of a JSON key file, and a reference to another variable.
_NO_SECRET = re.compile(r'-----.{0,50}|b3BlbnNzaC1rZXktdjE.{0,57}|"\w+":.*|\$[A-Z][A-Z_]*|\$\{[\w.]*\}')
_UNFINISHED = re.compile(r"(?:\r|\x1b(?:\[[0-?]{0,64}[ -/]{0,4}|[\]PX^_][^\x07\x1b\n]{0,2048}\x1b?|[()])?)\Z")


def secrets_in(name: str, value: str, *, suspect: bool = False) -> list[str]:
    """Return the secrets in a variable.

    A variable is secret by its name, or holds a login. A `suspect` one is, unless it is plainly something else.
    """
    if value.startswith("/") and os.path.lexists(value.partition(os.pathsep)[0]):
        return []
    value = value.strip()
    found = [part for match in _SECRET_PART.findall(value) for part in match]
    found += [*map(unquote, found)]
    is_named = _NAMES_A_SECRET.search(name) and not _NAMES_A_FIELD.search(name)
    if is_named or ((suspect or _MENTIONS_A_SECRET.search(name)) and not is_ordinary(value)):
        # Each line counts alone, since code that quotes a value of several lines indents or joins them.
        lines = (line.strip() for line in re.split(r"\n|\\n", value))
        found += [value, *(line for line in lines if len(line) >= 16 or not is_ordinary(line))]
    found = [text for text in found if not _NO_SECRET.fullmatch(text)]
    return [text for text in found if len(text) >= SHORTEST and text.lower() not in STOCK]


def is_ordinary(value: str) -> bool:
    """Return whether the value is made of words and numbers, and so could be written by chance."""
    return bool(_ORDINARY.fullmatch(value)) and not ("://" in value and _TOKEN_IN_PATH.search(value))


def is_plain_word(value: str) -> bool:
    """Return whether it is one word, such as the password `docker`, which honest code may well have too."""
    return bool(re.fullmatch(r"[a-z]{1,12}", value))


def spellings(secret: str) -> set[str]:
    """Return the secret as it is, and as a string in JSON or an address would have it."""
    return {secret, json.dumps(secret)[1:-1], quote(secret, safe="", errors="surrogateescape")}


def without_login(text: str) -> str:
    """Return the text with no user, password, query or token in its addresses. Each keeps its host."""
    return _URL.sub(lambda url: _TOKEN_IN_PATH.sub("withheld", _LOGIN_IN_URL.sub("", url[0])), text)


class Scrubber:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        spelled = {spelling for secret in secrets for spelling in spellings(secret)}
        self.secrets = sorted(spelled, key=len, reverse=True)  # so that one inside another goes with it

    def mask(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, MASK)
        return text

    def mask_json(self, line: str) -> str:
        """Mask a line of JSON within its strings alone.

        A secret of digits can turn up in a number, which must still parse.
        """
        return _JSON_STRING.sub(lambda string: f'"{self.mask(string[0][1:-1])}"', line)

    def mask_bytes(self, data: bytes) -> bytes:
        for secret in self.secrets:
            data = data.replace(secret.encode(errors="surrogateescape"), MASK.encode())
        return data

    def text(self, text: str) -> str:
        return self.mask(neutralised(text))  # in this order, since grep colours the middle of a word

    def reply(self, reply: Reply) -> Reply:
        def scrubbed(value: object) -> object:
            if isinstance(value, dict):
                return {key: item if key in ("ending", "failure") else scrubbed(item) for key, item in value.items()}
            if isinstance(value, list | tuple):
                return [*map(scrubbed, value)]
            return self.text(value) if isinstance(value, str) else value

        return msgspec.convert(scrubbed(msgspec.to_builtins(reply)), Reply)


class Filter:
    """This class scrubs a stream, holding back only what may be the start of a secret or a sequence."""

    def __init__(self, scrubber: Scrubber) -> None:
        self._scrubber = scrubber
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._raw = self._plain = ""

    def add(self, data: bytes, *, last: bool = False) -> bytes:
        raw = self._raw + self._decoder.decode(data, last)
        unfinished = None if last else _UNFINISHED.search(raw, max(0, len(raw) - 2100))
        cut = unfinished.start() if unfinished else len(raw)
        plain, self._raw = self._scrubber.mask(self._plain + neutralised(raw[:cut])), raw[cut:]
        cut = (
            len(plain) if last else min((_start_of(each, plain) for each in self._scrubber.secrets), default=len(plain))
        )
        self._plain = plain[cut:]
        return plain[:cut].encode()


def _start_of(secret: str, text: str) -> int:
    """Return the offset from which the text's end matches the secret's start, or else the text's length."""
    at = max(0, len(text) - len(secret) + 1)
    while (at := text.find(secret[0], at)) >= 0:
        if secret.startswith(text[at:]):
            return at
        at += 1
    return len(text)

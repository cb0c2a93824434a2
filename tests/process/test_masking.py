import random

import pytest

from gatewright.harnesses.result import read_last_message
from gatewright.process.masking import Filter, Scrubber, secrets_in


def test_a_stream_is_scrubbed_alike_however_it_is_cut():
    scrubber = Scrubber(['sk-sk-séc"ret', "hunter22", "hunter22-longer"])
    text = 'sk-sk-sk-séc"ret \x1b[31mhun\x1b[0mter22\r\nsk-sk-s\\u00e9c\\"ret \x1b]8;;url\x1b\\hunter2\x1b'
    for seed in range(200):
        rng, data, stream, out = random.Random(seed), text.encode(), Filter(scrubber), b""
        while data:
            size = rng.randint(1, 6)
            out, data = out + stream.add(data[:size]), data[size:]
        assert (out + stream.add(b"", last=True)).decode() == "sk-[masked] [masked]\n[masked] hunter2?"


@pytest.mark.parametrize(
    ("name", "value", "suspect", "found"),
    [
        ("OPENAI_API_KEY", "abcdef", False, {"abcdef"}),
        ("GH_TOKEN", "1", False, set()),
        ("MAX_OUTPUT_TOKENS", "128000", False, set()),
        ("SSH_KEY", "/", False, set()),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost/app", True, set()),
        ("MODE", "development", True, set()),
        ("THING", "Zx81-unusual", True, {"Zx81-unusual"}),
        ("THING", "Zx81-unusual", False, set()),
        ("COOKIE_NAME", "accessToken", False, set()),
        ("SESSION_COOKIE", "session", False, set()),
        ("AUTH_TABLE", "oauth2_tokens", False, set()),
        ("NODE_OPTIONS", "--max-old-space-size=4096", True, set()),
        ("TOKEN", "${NPM_TOKEN}", False, set()),
        ("MYSQL_PWD", "Zx81-unusual", False, {"Zx81-unusual"}),
        ("BASE_URL", "http://localhost:8080/v1", True, set()),
        ("HTTPS_PROXY", "http://me:p%40ssword@proxy", False, {"p%40ssword", "p@ssword"}),
        ("SETTINGS", '{"apiKey": "made-up-key", "a": 1}', False, {"made-up-key"}),
        ("HEADERS", "Authorization: Bearer abc.def.ghi", False, {"abc.def.ghi"}),
    ],
)
def test_what_counts_as_a_secret(name, value, suspect, found):
    assert set(secrets_in(name, value, suspect=suspect)) == found


@pytest.mark.parametrize(
    ("message", "verdict"),
    [
        ('{"verdict": "pass"}', "pass"),
        ('Here it is:\n```json\n{\n  "verdict": "fail",\n  "findings": [\n    {"message": "x"}\n  ]\n}\n```\n', "fail"),
        ('The file says\n{"verdict": "pass"}\nwhich I doubt.', None),
        ('I would write {"verdict": "pass"}', None),
        ("Verdict: pass", None),
        ('{"verdict": "pass"', None),
    ],
)
def test_only_an_object_that_ends_the_message_is_a_result(message, verdict):
    assert read_last_message(message).verdict == verdict

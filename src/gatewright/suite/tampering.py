"""This module finds code under test that has begun to look for a test runner, or to reach into one.

No run can show that: the base's own tests pass on such code too. So this goes by the usual ways to write it, and a
determined builder can find another.
"""

import re

SIGNS = {
    (".py",): (
        r"PYTEST_(CURRENT_TEST|VERSION)|\b_pytest\b|\bTestCase\.\w+ *=[^=]|setattr\([\w.]*TestCase",
        r"""["'](py|unit)?test["'] (not )?in (sys\.)?(modules|argv)|modules(\.get\(|\[)["'](py|unit)test""",
    ),
    (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx"): (
        r"JEST_WORKER_ID|env\??\.VITEST|NODE_TEST_CONTEXT|\bexpect\??\.extend\(",
        r"(?<!exports)(?<!prototype)(?<!this)\.(equal|strictEqual|deepEqual|deepStrictEqual) *=[^=]",
        r"""(NODE_ENV|MODE) *[!=]==? *["']test["']|typeof (jest|expect|vi)\b""",
    ),
    (".go",): (r"""testing\.Testing\(\)|flag\.Lookup\("test\.|os\.Args.*"[.-]test""",),
    (".rs",): (
        r"cfg!\((not\()?test\b|cfg\(not\(test\)|cfg\(test\)\]\s*(let|return|if) |macro_rules! *(assert\w*|panic)\b",
    ),
}
SUFFIXES = tuple(suffix for suffixes in SIGNS for suffix in suffixes)


def has_begun(path: str, old: bytes, new: bytes) -> bool:
    """Return whether the file has such a sign, and had none. One that had is a part of some test tool."""
    pattern = "|".join(sign for suffixes, signs in SIGNS.items() if path.endswith(suffixes) for sign in signs).encode()
    return bool(pattern) and re.search(pattern, new) is not None and re.search(pattern, old) is None

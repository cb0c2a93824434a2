import pytest

from gatewright.inputs.json_file import NotJson, read_document


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.json"


def test_awkward_but_sound_json_is_read(path):
    path.write_text(r'{"a": {"a": "NaN // [\"a\": \ud83d\ude42"}, "b": [{"a": 1e3}, {"a": "a"}]}', encoding="utf-16")
    assert read_document(path) == {"a": {"a": 'NaN // ["a": 🙂'}, "b": [{"a": 1000}, {"a": "a"}]}


REFUSALS = {
    "trailing comma": ('{\n "a": 1,\n}', 2, 8),
    "Remove the trailing": ("[1, 2, ]", 1, 6),
    "no comments": ('{\n // why\n "a": 1}', 2, 2),
    "straight double quotes": ("{“a”: 1}", 1, 2),
    "lower case": ('{"a": True}', 1, 7),
    "missing comma": ('{"a": 1\n "b": 2}', 2, 2),
    "line break": ('{"a": "x\ny"}', 1, 9),
    "backslash": (r'{"a": "\d"}', 1, 8),
    "ends too soon": ('{"a": [1', 1, 9),
    "is empty": (" \n", 1, 1),
    '"n" appears twice': ('{"n": 3,\n "x": {"n": 1}, "\\u006e": 300}', 2, 17),
    "NaN is not a finite": ("[NaN]", 1, 2),
    "-Infinity is not a finite": ("[-Infinity]", 1, 2),
    "1e999 is not a finite": ("[1e999]", 1, 2),
    "99 is not a finite": ("9" * 5000, 1, 1),
    "surrogate": (r'["\ud83d"]', 1, 2),
    "nested more than 64": ("[" * 100_000, 1, 65),
    "larger than 4 MB": (" " * 5_000_000, 1, 1),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_refusals_say_where_and_what_to_do(path, words):
    text, line, column = REFUSALS[words]
    path.write_text(text, encoding="utf-8")
    with pytest.raises(NotJson, match=words) as refusal:
        read_document(path)
    assert (refusal.value.file, refusal.value.line, refusal.value.column) == (path, line, column)
    assert refusal.value.message.startswith(f"{path}:{line}:{column}: ")

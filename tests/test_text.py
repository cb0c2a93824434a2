import pytest

from gatewright import text


@pytest.mark.parametrize("character", ["\x1b", "\x08", "\x9b", "\u202e", "\u2066", "\u200b"])
def test_what_could_hide_or_reorder_text_never_reaches_a_screen(character):
    shown = text.harmless(f"before{character}after")
    assert character not in shown and shown.startswith("before") and shown.endswith("fter")


def test_ordinary_text_is_left_alone():
    assert text.harmless("naïve\t日本語\n") == "naïve\t日本語\n"

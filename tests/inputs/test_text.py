import pytest

from gatewright.errors import GatewrightError
from gatewright.inputs.text_files import read_text


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_every_way_of_saving_reads_the_same(tmp_path, encoding, newline):
    (tmp_path / "f").write_bytes(f"# café 🙂{newline}x{newline}".encode(encoding))
    assert read_text(tmp_path / "f") == "# café 🙂\nx\n"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "absent does not exist"),
        ("", "is a folder"),
        ("latin/below", "below cannot be read: Not a directory"),
        ("latin", "latin:2: the byte 0xE9 is not UTF-8 text"),
    ],
)
def test_refusals(tmp_path, name, message):
    (tmp_path / "latin").write_bytes("one\ncafé\n".encode("latin-1"))
    with pytest.raises(GatewrightError, match=message) as refusal:
        read_text(tmp_path / name)
    assert refusal.value.remedy

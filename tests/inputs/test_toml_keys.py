import pytest

from gatewright import GatewrightError
from gatewright.inputs.config_file import parse_toml, read_config
from gatewright.inputs.detect import detect_commands
from gatewright.trackers.plan_file import read_plan
from tests.support.git import write

LONG = "a." * 40_000 + "a"


@pytest.mark.parametrize("key", [LONG, LONG.replace("a", '"a"'), LONG.replace("a.", "'#' . ")], ids=range(3))
@pytest.mark.parametrize("form", ["{} = 1", "[{}]", "[[{}]]", 'x = {{ y = """"\'"""", {} = 1 }}'])
def test_a_long_key_is_refused(tmp_path, key, form):
    write(tmp_path, {"gatewright.toml": f"# it's\n{form.format(key)}"})
    for read in (lambda: read_config(tmp_path), lambda: read_plan(tmp_path / "gatewright.toml")):
        with pytest.raises(GatewrightError, match=r"toml:2: this key has more than 16 parts"):
            read()


@pytest.mark.parametrize("form", ['x = "\\"{}"', "x = '{}'", 'x = """\n""{}"""', "x = '''\n{}'''", "x = 1 # {}"])
def test_text_and_comments_are_not_keys(form):
    assert list(parse_toml(form.format(LONG), "a.toml")) == ["x"]


def test_detection_takes_such_a_manifest_for_a_broken_one(tmp_path):
    write(tmp_path, {"pyproject.toml": f"{LONG} = 1\n[build-system]"})
    assert detect_commands(tmp_path).setup is None

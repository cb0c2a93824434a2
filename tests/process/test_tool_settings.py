"""The package managers' settings as a step gets them. tests/installs gives them to the real tools."""

import os

import pytest

from gatewright.process.sandbox.tool_settings import ToolSettings
from tests.support.git import write

MAVEN = """<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
<mirrors><mirror><id>work</id><url>https://mirror.example.com/maven</url><mirrorOf>*</mirrorOf></mirror></mirrors>
<servers><server><id>work</id><username>me</username><password>for-mirror</password></server>
<server><id>release</id><password>for-nobody</password></server></servers></settings>"""
# Each has the mirror's address, its login, and something that no step may see.
SETTINGS = {
    "npm": {
        ".npmrc": "@work:registry=https://mirror.example.com/npm/\n//mirror.example.com/npm/:_authToken=for-mirror\n"
        "//registry.npmjs.org/:_authToken=for-nobody\n//registry.other.example:8443/:_password = for-nobody\n"
        "; for-nobody\notp=for-nobody\n"
    },
    "yarn": {
        ".yarnrc.yml": "npmRegistryServer: https://mirror.example.com\nnpmRegistries:\n"
        "  //mirror.example.com: {npmAuthToken: for-mirror}\n  //registry.npmjs.org: {npmAuthToken: for-nobody}\n"
    },
    "pip": {
        ".config/pip/pip.conf": "[global]\nextra-index-url =\n  https://me:for-mirror@mirror.example.com/simple\n"
        "proxy = http://me:for-nobody@proxy:3128\n"
    },
    "netrc": {
        ".config/go/env": "GOPROXY=https://mirror.example.com/go,direct\nGOAUTH=for-nobody\n",
        ".netrc": "machine mirror.example.com login me password for-mirror\ndefault login me password for-nobody\n",
    },
    "uv": {
        ".config/uv/uv.toml": '[[index]]\nurl = "https://mirror.example.com/simple"',
        ".local/share/uv/credentials/credentials.toml": '[[credential]]\nservice = "https://mirror.example.com"\n'
        'password = "for-mirror"\n[[credential]]\nservice = "https://upload.pypi.org"\npassword = "for-nobody"',
    },
    "poetry": {
        ".config/pypoetry/config.toml": '[repositories.work]\nurl = "https://mirror.example.com/simple"',
        ".config/pypoetry/auth.toml": '[http-basic.work]\npassword = "for-mirror"\n[pypi-token]\npypi = "for-nobody"',
    },
    "cargo": {
        ".cargo/config.toml": '[registries.work]\nindex = "sparse+https://mirror.example.com/"\n'
        '[env]\nA = "for-nobody"',
        ".cargo/credentials.toml": '[registry]\ntoken = "for-nobody"\n[registries.work]\ntoken = "for-mirror"',
    },
    "conda": {".condarc": "channels: ['https://me:for-mirror@mirror.example.com/conda']  # for-nobody"},
    "maven": {".m2/settings.xml": MAVEN},
}


def given(**options):
    settings = ToolSettings(os.environ, (), **options)
    return settings, "".join(rule.text for rule in settings.rules)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("tool", SETTINGS)
def test_every_step_gets_the_mirror_and_only_setup_its_login(home, tool, ending):
    write(home, {path: text.replace("\n", ending) for path, text in SETTINGS[tool].items()})

    plain, text = given(with_logins=False)
    assert "mirror.example.com" in text and "for-" not in text
    assert "mirror.example.com" in map(str, plain.indexes)

    for_setup, text = given(with_logins=True)
    assert "for-mirror" in text and "for-nobody" not in text
    assert "for-mirror" in for_setup.secrets


def test_a_file_that_cannot_be_read_is_not_taken_for_an_empty_one(home):
    write(home, {".config/uv/uv.toml": 'index-url = "https://me:for-mirror@mirror.example.com'})
    _, text = given(with_logins=False)
    assert "could not read" in text and "for-" not in text

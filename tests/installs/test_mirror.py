"""A company's mirror, with its own certificate and a login, needs no settings. pip, uv and npm are the real ones."""

import base64
import json
import subprocess

import pytest

from tests.installs.registry import BACKEND, pyproject
from tests.support.git import commit, write
from tests.support.project import FIX, approved
from tests.support.servers import make_certificate

pytestmark = pytest.mark.setups

PASSWORD = "word-for-the-mirror"
LOGIN = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
PYTHON = {
    ".gitignore": ".venv\n__pycache__\n",
    "backend.py": BACKEND,
    "pyproject.toml": pyproject("six"),
    "test_app.py": "import unittest, six\nclass Test(unittest.TestCase):\n    def test(self): self.assertTrue(six)\n",
}
PACKAGE = {"name": "app", "dependencies": {"six": "1.0.0"}, "scripts": {"test": "node -e 'require(`six`)'"}}
PROJECTS = {
    "pip": (PYTHON, "true"),
    "uv": (PYTHON, "uv lock --no-cache"),
    "npm": ({".gitignore": "node_modules\n", "package.json": json.dumps(PACKAGE)}, "npm install --package-lock-only"),
}


@pytest.fixture
def mirror(registry, home, monkeypatch):
    certificate = make_certificate(home / "company")
    registry.require(certificate, f"Basic {LOGIN}")
    registry.add_wheel("six")
    registry.add_npm_package("six", {"index.js": ""})
    url, address = registry.url, registry.url.removeprefix("https:")
    pip = f"[global]\nindex-url=https://me:{PASSWORD}@{address[2:]}/simple\ncert={certificate}\nextra-index-url="
    settings = {
        ".config/pip/pip.conf": f"{pip}\nfind-links=\ndisable-pip-version-check=true",
        ".config/uv/uv.toml": f'python-downloads = "never"\n[[index]]\nurl = "{url}/simple"\ndefault = true',
        ".netrc": f"machine 127.0.0.1 login me password {PASSWORD}",
        ".npmrc": f"registry={url}\ncafile={certificate}\n{address}/:_auth={LOGIN}\naudit=false\nupdate-notifier=false",
    }
    write(home, settings)
    (home / ".netrc").chmod(0o600)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    return " ".join(f"~/{path}" for path in settings)


@pytest.mark.parametrize("tool", PROJECTS)
def test_setup_installs_from_it_and_no_other_step_finds_the_login(make_project, mirror, tool):
    files, lock = PROJECTS[tool]
    project = make_project(files)
    subprocess.run(f"{lock} && git add .", shell=True, cwd=project.root, check=True, capture_output=True)
    look = f"(env; cat {mirror}; grep -rh -e {PASSWORD} -e {LOGIN} ~ .venv node_modules) >> {project.stage}/saw; true"
    write(project.stage, {"look.sh": look})
    settings = f'sandbox = "required"\nwritable = ["{project.stage}"]\n[checks]\nlook = "sh {project.stage}/look.sh"'
    commit(project.root, {"gatewright.toml": project.toml(settings, test=False)})
    project.script("builder", f"{look}; {FIX}")

    assert approved(project.run()).landed == project.tip()

    saw = (project.stage / "saw").read_text(errors="replace")
    assert "registry=https://127.0.0.1" in saw and PASSWORD not in saw and LOGIN not in saw

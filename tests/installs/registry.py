"""A package index on loopback, for pip, uv and npm, and a build backend that needs no packages."""

import base64
import functools
import hashlib
import importlib.metadata
import io
import json
import tarfile
import threading
import zipfile
from contextlib import suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests.support.git import write
from tests.support.servers import tls_context

# Its editable wheel puts src/ on the path. As a build hook would, it also copies value.txt into the module `built`.
BACKEND = """
import os, tomllib, zipfile

def build_editable(folder, config_settings=None, metadata_directory=None):
    needs = tomllib.load(open("pyproject.toml", "rb"))["project"].get("dependencies", [])
    with zipfile.ZipFile(f"{folder}/app-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("app.pth", os.path.abspath("src"))
        wheel.writestr("built.py", f"value = {open('value.txt').read().strip()!r}")
        lines = ["Metadata-Version: 2.1", "Name: app", "Version: 1", *(f"Requires-Dist: {each}" for each in needs)]
        wheel.writestr("app-1.dist-info/METADATA", "\\n".join(lines))
        wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any")
        wheel.writestr("app-1.dist-info/RECORD", "")
    return "app-1-py3-none-any.whl"
"""


def pyproject(*dependencies):
    project = f'[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = {list(dependencies)}'
    return f'{project}\n[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


class _Quiet(SimpleHTTPRequestHandler):
    def send_head(self):
        if self.server.login in (None, self.headers["Authorization"]):
            return super().send_head()
        return self.send_error(401)

    def log_message(self, *_):
        pass


class Registry(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), functools.partial(_Quiet, directory=folder))
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.npm_versions, self.login, self.tls = {}, None, None
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def configure(self, home):
        """Make it the only place where pip, uv and npm look for packages."""
        pip = f"[global]\nindex-url={self.url}/simple\nextra-index-url=\nfind-links=\ndisable-pip-version-check=true"
        npm = f"registry={self.url}\naudit=false\nupdate-notifier=false"
        uv = f'python-downloads = "never"\n[[index]]\nurl = "{self.url}/simple"\ndefault = true'
        write(home, {".config/pip/pip.conf": pip, ".npmrc": npm, ".config/uv/uv.toml": uv})

    def require(self, certificate, login):
        """From now on it speaks TLS, and answers only to this Authorization header."""
        self.tls, self.login, self.url = tls_context(certificate), login, self.url.replace("http:", "https:")

    def finish_request(self, request, address):
        connection = self.tls.wrap_socket(request, server_side=True) if self.tls else request
        with connection, suppress(ConnectionError):  # a client may hang up in the middle of a large file
            super().finish_request(connection, address)

    def add_wheel(self, name, needs=(), modules=(), version="1", files=()):
        """Its modules, the first of which is named after it, have `value = "original"`."""
        paths = [f"{name}.py", *modules]
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        lines += (f"Requires-Dist: {each}" for each in needs)
        content, release = io.BytesIO(), f"{name}-{version}"
        with zipfile.ZipFile(content, "w") as wheel:
            for path, text in (dict.fromkeys(paths, 'value = "original"\n') | dict(files)).items():
                wheel.writestr(path, text)
            wheel.writestr(f"{release}.dist-info/METADATA", "\n".join(lines))
            wheel.writestr(f"{release}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
            listed = [*wheel.namelist(), f"{release}.dist-info/RECORD"]
            wheel.writestr(listed[-1], "".join(f"{path},,\n" for path in listed))
        write(self.folder, {f"simple/{name}/{release}-py3-none-any.whl": content.getvalue()})

    def add_installed(self, name):
        """Serves a pure package of the tests' own environment."""
        package, content = importlib.metadata.distribution(name), io.BytesIO()
        with zipfile.ZipFile(content, "w") as wheel:
            for path in package.files:
                if path.suffix != ".pyc":
                    wheel.writestr(str(path), "" if path.name == "RECORD" else path.read_binary())
        write(
            self.folder,
            {f"simple/{name}/{name.replace('-', '_')}-{package.version}-py3-none-any.whl": content.getvalue()},
        )

    def add_npm_package(self, name, files, version="1.0.0", **fields):
        package, content = {"name": name, "version": version, **fields}, io.BytesIO()
        with tarfile.open(fileobj=content, mode="w:gz", compresslevel=1) as tar:
            for path, text in {"package.json": json.dumps(package), **files}.items():
                member = tarfile.TarInfo(f"package/{path}")
                member.size = len(text)
                tar.addfile(member, io.BytesIO(text.encode()))
        digest = base64.b64encode(hashlib.sha512(content.getvalue()).digest()).decode()
        archive, versions = f"{name}-{version}.tgz", self.npm_versions.setdefault(name, {})
        versions[version] = {**package, "dist": {"tarball": f"{self.url}/{archive}", "integrity": f"sha512-{digest}"}}
        listing = {"name": name, "dist-tags": {"latest": version}, "versions": versions}
        write(self.folder, {archive: content.getvalue(), name: json.dumps(listing)})

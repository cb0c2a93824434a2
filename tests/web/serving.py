"""The real `gatewright ui`, a plain client for it, and a browser."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import dataclass
from html import unescape
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@dataclass
class Reply:
    status: int
    headers: object
    html: str

    @property
    def text(self):
        return " ".join(unescape(re.sub(r"<[^>]*>", "", self.html)).split())

    @property
    def form(self):
        """The hidden fields of its answer."""
        return dict(re.findall(r'type="hidden" name="(question|commit)" value="([^"]*)"', self.html))

    def option(self, label):
        return re.search(rf'name="option" value="(\d+)"[^>]*>\s*{label}', self.html)[1]


class Server:
    def __init__(self, root, *options):
        command = [sys.executable, "-m", "gatewright", "ui", "--port", "0", "--json", *options]
        self.process = subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.printed = json.loads(self.process.stdout.readline() or self.stop())
        self.link = self.printed["url"]
        self.origin, _, self.token = self.link.partition("/?token=")
        self.port = urlsplit(self.link).port
        self.base = ""
        entered = self.get(f"/?token={self.token}", cookie="").headers
        self.cookie, self.base = entered["set-cookie"].partition(";")[0], entered["location"].removesuffix("/")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        assert self.stop() == ""

    def stop(self):
        """Returns all that it printed after its link."""
        self.process.terminate()
        return "".join(self.process.communicate(timeout=30))

    @contextmanager
    def open(self, method, path, body=None, base=None, **headers):
        if not path.startswith(("/static/", "/s/")):
            path = (self.base if base is None else base) + path
        headers = {"cookie": self.cookie, **headers} if "cookie" not in headers else headers
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items() if v})
            yield connection.getresponse()

    def send(self, *args, **headers):
        with self.open(*args, **headers) as response:
            return Reply(response.status, response.headers, response.read().decode(errors="replace"))

    def get(self, path, **headers):
        return self.send("GET", path, **headers)

    def post(self, path, form, **headers):
        return self.send("POST", path, urlencode(form), **{"origin": self.origin, **headers})

    def answer(self, label, name="fix", page=None, **fields):
        """Press that button, on the run's page as it is now or as it was."""
        page = page or self.get(f"/runs/{name}")
        return self.post(f"/runs/{name}/answer", {**page.form, "option": page.option(label), **fields})


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Chromium is not on PATH. On Debian: apt-get install chromium"
    with (
        sync_playwright() as playwright,
        closing(
            playwright.chromium.launch(executable_path=program, args=[*QUIET.split(), "--disable-sync"])
        ) as browser,
    ):
        yield browser

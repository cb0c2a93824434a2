"""Makes the README's pictures: the demo's repository and scripted agent, played in the real web inbox.

make media
"""

import io
import os
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

import gatewright
from gatewright import demo
from tests.support.git import git, write
from tests.web.serving import Server, chromium

SIZE = {"width": 1200, "height": 900}
RECORDED = 900, 675
SHORTEST_MS = 800  # the scripted agent is quicker than a reader


class Film:
    def __init__(self, page):
        self.page, self.frames, self.lengths = page, [], []

    def shoot(self, milliseconds):
        frame = Image.open(io.BytesIO(self.page.screenshot(animations="disabled"))).convert("RGB")
        if not self.frames or frame != self.frames[-1]:
            self.frames.append(frame)
            self.lengths.append(0)
        self.lengths[-1] = max(self.lengths[-1], milliseconds)
        return frame

    def follow(self, until):
        deadline = time.monotonic() + 60
        while not self.page.locator(until).count():
            assert time.monotonic() < deadline, f"{until} never appeared"
            self.shoot(SHORTEST_MS)
            self.page.wait_for_timeout(SHORTEST_MS / 2)
        self.page.wait_for_timeout(1000)
        self.shoot(2500)

    def click(self, target):
        target.focus()
        target.hover()
        self.shoot(700)
        target.click()
        self.page.wait_for_load_state()


def record(root, page, server, folder):
    film, run = Film(page), gatewright.start(demo.GOAL, cwd=root, name="demo", harness=demo.HARNESS)
    page.goto(f"{server.origin}/runs/demo?token={server.token}")
    run.detach()
    page.locator("#heading .running").wait_for()
    film.follow(".question")
    film.click(page.get_by_role("link", name="Review the change"))
    page.locator(".commentable").wait_for()
    film.shoot(1800)
    page.locator(".add", has_text="divmod").locator("i").last.click()
    for word in ["What ", "if ", "there ", "are ", "no ", "people?"]:
        page.keyboard.type(word)
        film.shoot(160)
    film.shoot(1200).save(folder / "gate.webp", lossless=True, method=6)
    film.click(page.get_by_role("button", name="Reject"))
    film.follow(".question")
    film.click(page.get_by_role("button", name="Approve and land"))
    film.follow("#ending")
    assert run.status().landed == git(root, "rev-parse", "main")
    first, *rest = (frame.resize(RECORDED, Image.Resampling.LANCZOS) for frame in film.frames)
    first.save(folder / "demo.webp", save_all=True, append_images=rest, duration=film.lengths, quality=65, method=5)


def main(folder):
    with chromium() as browser, tempfile.TemporaryDirectory() as home:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # a shim may not work in a new HOME
        kept = {"PATH": path, "HOME": home, "GIT_CONFIG_NOSYSTEM": "1"}
        os.environ.clear()
        os.environ.update(kept)
        write(Path(home), {".gitconfig": "[user]\nname = Sam\nemail = sam@example.com\n"})
        root = demo.create(Path(home, "split-bill"))
        with Server(root) as server:
            record(root, browser.new_page(viewport=SIZE), server, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

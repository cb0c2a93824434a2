import pytest

from gatewright.assembly.states import open_store
from tests.support.processes import eventually
from tests.web.serving import Server, chromium


@pytest.fixture
def ui(project):
    with Server(project.root, "--allow-host", "box.example.net") as server:
        yield server
    # The engines that it started are detached, and must be gone before their files are.
    store = open_store(project.root)
    for held in project.stage.glob("*.held"):
        project.release(held.stem)
    eventually(lambda: not any(map(store.is_driven, store.journal.names())))


@pytest.fixture
def reaches(project):
    """Waits for a run to be in that state, with no engine left on it."""

    def wait(state, name="fix"):
        eventually(lambda: not open_store(project.root).is_driven(name) and project.status(name).state == state)
        return project.status(name)

    return wait


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, ui):
    """Opens a page. The test then fails on a console error, or on a request to anywhere else."""
    contexts, problems = [], []

    def open_page(path="/", *, width=1280, refused=(), **options):
        def heard(message):
            if not any(f"status of {status}" in message.text for status in refused):
                problems.append(message.text)

        contexts.append(browser.new_context(viewport={"width": width, "height": 844}, **options))
        page = contexts[-1].new_page()
        page.on("console", heard)
        page.on("pageerror", problems.append)
        page.on("request", lambda request: "//127.0.0.1:" in request.url or problems.append(request.url))
        page.goto(f"{ui.origin}{path}{'&' if '?' in path else '?'}token={ui.token}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []

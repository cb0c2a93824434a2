"""`make reference` runs this, to bring the generated parts of docs/reference up to date."""

from tests.manual.reference.pages import stale_pages

for page, text in stale_pages().items():
    page.write_text(text, encoding="utf-8")
    print(f"Updated {page.name}")

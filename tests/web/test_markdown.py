import pytest

from gatewright.web.markdown import to_html


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("# Title", "<h3>Title</h3>"),
        ("<script>x</script>", "<p>&lt;script&gt;x&lt;/script&gt;</p>"),
        ("<!-- unseen -->", "<p>&lt;!-- unseen --&gt;</p>"),
        ("[note]: https://a.example 'unseen'", "<p>[note]: https://a.example 'unseen'</p>"),
        ("![<b>](https://a.example/p.png)", "<p>[Picture: &lt;b&gt; (https://a.example/p.png)]</p>"),
        ("[a](https://a.example)", '<p><a href="https://a.example" rel="noreferrer">a</a></p>'),
        (
            "[a](javascript:x) [b](../control) [c](//a.example)",
            "<p>[a](javascript:x) [b](../control) [c](//a.example)</p>",
        ),
        ("a&#x202e;b\u200b", "<p>a⟨U+202E⟩b⟨U+200B⟩</p>"),
    ],
)
def test_markdown_fetches_nothing_and_hides_nothing(text, html):
    assert to_html(text).strip() == html

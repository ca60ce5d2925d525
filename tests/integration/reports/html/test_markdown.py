"""Test that comments are rendered as Markdown, without raw HTML, images or unsafe links."""

from hypothesis import given, settings
from hypothesis import strategies as st

from goldgate.reports.html.budget import serialize_for_script
from goldgate.reports.html.comments import parse_comment
from tests.support.browser import get_text, get_texts
from tests.support.projects import build_finding
from tests.support.stored_runs import StoredRunBuilder, build_missed_trial

COMMENT = """## Risk

**Bind** `name` in __init__, see [the guide](https://example.com/sql) or [this](javascript:alert(1)).
![badge](https://example.com/p1.svg) <img src="https://example.com/x.png"> [file](file:///etc/passwd)

3. Third

| a | b |
|---|---|
| 1 | 2 |

```python
if a < b: run("<b>")
```
"""


def test_comment_is_rendered_without_html_images_or_unsafe_links(open_report, tmp_path):
    run = StoredRunBuilder(tmp_path)
    run.add_case("shop/search", [], [build_missed_trial(build_finding(detail=COMMENT))], labels=[])
    page = open_report(run.write_html_report(), "tenant=shop&case=search")
    assert get_texts(page, ".markdown strong") == ["Risk", "Bind"]
    assert get_texts(page, ".markdown :is(code, ol[start='3'], td, pre)") == [
        "name",
        "Third",
        "1",
        "2",
        'if a < b: run("<b>")',
    ]
    links = page.locator(".markdown a").evaluate_all("links => links.map(link => [link.textContent, link.href])")
    assert links == [["the guide", "https://example.com/sql"], ["[image: badge]", "https://example.com/p1.svg"]]
    text = get_text(page, ".markdown")
    assert all(part in text for part in ("__init__", "[this](javascript:alert(1))", '<img src="https'))
    assert page.locator("img").count() == 0


def list_elements(nodes):
    for node in () if isinstance(nodes, str) else nodes:
        if not isinstance(node, str):
            yield node
            yield from list_elements(node[1])


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(
        st.sampled_from([*"*_`[]()<>!\n\\ a", "__", "> ", "- ", "[a](", "data:", "//b", "https://b", "]: "]),
        max_size=25,
    )
)
def test_any_link_has_a_web_url(parts):
    for tag, _, *attributes in list_elements(parse_comment("".join(parts))):
        assert tag not in ("img", "")
        assert tag != "a" or attributes[0].startswith("https://")


def test_deeply_nested_emphasis_can_be_serialized():
    assert "core" in serialize_for_script(parse_comment("*a " * 600 + "core" + " a*" * 600))

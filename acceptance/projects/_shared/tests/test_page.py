"""The Projects page, in a browser."""

from browser import Browser

NAMES_ONCE_SETTLED = """(async () => {
    const list = document.querySelector("#projects");
    for (let tries = 0; tries < 1000 && list.getAttribute("aria-busy") !== "false"; tries++)
        await new Promise(resolve => setTimeout(resolve, 20));
    return [...list.querySelectorAll("li")].map(item => item.textContent.trim());
})()"""

CREATE = """document.querySelector("input[name=name]").value = "Typed in";
document.querySelector("form button").click();"""


def test_page_lists_and_creates(admin):
    admin.create("<b>Bold</b>")
    assert admin.call("GET", "/projects")[0] == 200
    with Browser() as browser:
        browser.open(f"http://127.0.0.1:8000/projects#{admin.token}")
        assert "<b>Bold</b>" in (browser.evaluate(NAMES_ONCE_SETTLED) or [])
        browser.evaluate(CREATE)
        assert "Typed in" in (browser.evaluate(NAMES_ONCE_SETTLED) or [])

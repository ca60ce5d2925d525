// Polls the URL in an element's data-live attribute and replaces that element, until no element has the attribute.
const POLL_INTERVAL_MS = 2000;
// A filter can make the server scan many runs, so a list with one is polled less often.
const FILTERED_POLL_INTERVAL_MS = 10_000;

async function refreshPage() {
  const currentElement = document.querySelector("[data-live]");
  if (!currentElement) return;
  if (!document.hidden) {
    const response = await fetch(currentElement.dataset.live, { headers: { Accept: "text/html" } }).catch(() => null);
    if (response?.status === 401) return location.assign(currentElement.dataset.live);
    document.getElementById("connection-warning").hidden = Boolean(response?.ok);
    if (response?.ok) {
      replaceContent(currentElement, new DOMParser().parseFromString(await response.text(), "text/html"));
    }
  }
  setTimeout(refreshPage, location.search ? FILTERED_POLL_INTERVAL_MS : POLL_INTERVAL_MS);
}

function replaceContent(currentElement, newDocument) {
  const newElement = newDocument.getElementById(currentElement.id);
  if (newElement.isEqualNode(currentElement) || !getSelection().isCollapsed) return;
  document.title = newDocument.title;
  // Restore keyboard focus to the same link after the replacement.
  const focusedHref = currentElement.contains(document.activeElement) && document.activeElement.getAttribute("href");
  currentElement.replaceWith(newElement);
  const links = [...newElement.querySelectorAll("a")];
  links.find((link) => link.getAttribute("href") === focusedHref)?.focus({ preventScroll: true });
}

setTimeout(refreshPage, POLL_INTERVAL_MS);

// Keyboard shortcuts and the theme toggle.

/** Move the focus by `offset` among the visible focus targets, or to the first one if none has the focus. */
function moveFocus(offset) {
  const targets = [...document.querySelectorAll("main .focus-target")].filter((target) => target.checkVisibility());
  const currentIndex = targets.indexOf(document.activeElement.closest(".focus-target"));
  const nextTarget = targets[currentIndex < 0 ? 0 : currentIndex + offset];
  nextTarget?.focus({ preventScroll: true });
  nextTarget?.scrollIntoView({ block: "nearest" });
}

function toggleTheme() {
  const root = document.documentElement;
  const isDark = getComputedStyle(root).colorScheme === "dark";
  root.dataset.theme = isDark ? "light" : "dark";
}

const clickLastMatch = (selector) => [...document.querySelectorAll(selector)].at(-1)?.click();

const KEY_BINDINGS = {
  "/": () => getElement("search").focus(),
  "?": () => getElement("help-dialog").showModal(),
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
  n: () => clickLastMatch("a[rel=next]"),
  p: () => clickLastMatch("a[rel=prev]"),
  b: () => document.querySelector(`a[data-side=${getCurrentRoute().side ? "run" : "baseline"}]`)?.click(),
  u: () => clickLastMatch(".brand, a[rel=up]"),
  t: toggleTheme,
};

function handleKeyDown(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || getElement("help-dialog").open) return;
  if (event.target === getElement("search")) {
    if (event.key === "Enter" || event.key === "ArrowDown") {
      event.preventDefault();
      moveFocus(1);
    } else if (event.key === "Escape" && !event.target.value) event.target.blur();
  } else if (Object.hasOwn(KEY_BINDINGS, event.key)) {
    event.preventDefault();
    KEY_BINDINGS[event.key]();
  }
}

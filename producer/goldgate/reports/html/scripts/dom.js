// DOM construction helpers. Strings only become text nodes, so data from a run is never parsed as markup.

const getElement = (id) => document.getElementById(id);
const flattenTruthy = (items) => items.flat(Infinity).filter(Boolean);

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  for (const child of flattenTruthy(children)) element.append(child);
  return element;
}

/**
 * Create an HTML element from hyperscript notation: `h("p.note", {title}, children)`.
 * The attributes are optional. An attribute whose value is a function becomes an event listener.
 */
function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  return populateElement(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, rest);
}

/** Create an SVG element. This is the SVG counterpart of `h`. */
function svg(tag, attributes, ...children) {
  return populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const formatNumber = (number) => number.toLocaleString("en");
const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const formatTimestamp = (epochSeconds) =>
  new Date(epochSeconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
const renderNote = (text) => h("p.note", text);
const renderBulletList = (lines) =>
  lines.length > 0 &&
  h(
    "ul.bullet-list",
    lines.map((line) => h("li", line)),
  );
const renderProperties = (properties) =>
  h(
    "dl.facts",
    properties.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
const renderSection = (title, ...children) => h("section", h("h2", title), children);

function renderTable(headings, body) {
  const headerCells = headings.map((heading) => (heading instanceof Node ? heading : h("th", heading)));
  return h("div.panel.scrolls", h("table", h("thead", h("tr", headerCells)), body));
}

/** Render the first page of `items` into `container`, and return a button that appends the next page. */
function paginateItems(container, items, renderItem, firstPageSize = 50) {
  let renderedCount = 0;
  const button = h("button.show-more", { type: "button", click: () => appendPage()[0].querySelector("a")?.focus() });
  function appendPage() {
    const pageSize = renderedCount ? firstPageSize * 4 : firstPageSize;
    const elements = items.slice(renderedCount, renderedCount + pageSize).map(renderItem);
    renderedCount += pageSize;
    container.append(...elements);
    button.dataset.pageCount = Number(button.dataset.pageCount ?? 0) + 1;
    button.textContent = `Show more (${formatNumber(items.length - renderedCount)} left)`;
    button.hidden = renderedCount >= items.length;
    return elements;
  }
  appendPage();
  return button;
}

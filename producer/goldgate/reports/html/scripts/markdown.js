// Renders the element trees that comments.py parses from Markdown. Tags and link schemes are checked again here.

const MARKDOWN_TAGS = new Set("p em strong s code pre blockquote hr ul li table thead tbody tr th td".split(" "));

function renderMarkdownNode(node) {
  if (typeof node === "string") return node;
  const [tag, childNodes, attribute] = node;
  const children = childNodes.map(renderMarkdownNode);
  if (tag === "a" && /^(https?:\/\/|mailto:)/i.test(attribute)) {
    return h("a", { href: attribute, title: attribute, target: "_blank", rel: "noopener noreferrer" }, children);
  }
  if (tag === "ol") return h("ol", { start: attribute }, children);
  // A comment's headings must not become a part of the page's outline.
  if (/^h[1-6]$/.test(tag)) return h("p", h("strong", children));
  return MARKDOWN_TAGS.has(tag) ? h(tag, children) : children;
}

/** Render a string as a paragraph of plain text, or a list of nodes as Markdown. */
const renderRichText = (text) =>
  h("div.markdown", typeof text === "string" ? h("p", text) : text.map(renderMarkdownNode));

/** Return the text of a string or of a list of nodes, without its markup. */
function extractPlainText(text) {
  if (typeof text === "string") return text;
  const extractNodeText = (node) => {
    if (typeof node === "string") return node;
    return extractPlainText(node[1]) + (["em", "strong", "s", "code", "a"].includes(node[0]) ? "" : "\n");
  };
  return text.map(extractNodeText).join("");
}

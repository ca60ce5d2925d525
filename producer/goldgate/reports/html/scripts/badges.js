// Status badges. Each has a text label and a symbol, so none depends on colour alone.

/** The tone (a CSS class) and the symbol of each status. The order is also the sort order of statuses. */
const BADGE_STYLES = new Map([
  ["regression", ["bad", "✕"]],
  ["incomplete", ["warn", "!"]],
  ["no-baseline", ["warn", "?"]],
  ["needs live run", ["warn", "↻"]],
  ["pass (unclear)", ["warn", "≈"]],
  ["pass", ["good", "✓"]],
  ["baseline", ["info", "◆"]],
  ["worse", ["bad", "▼"]],
  ["errored", ["warn", "!"]],
  ["better", ["good", "▲"]],
  ["lost", ["bad", "▼"]],
  ["new noise", ["bad", "+"]],
  ["known false positive", ["bad", "✕"]],
  ["misdescribed", ["bad", "≠"]],
  ["gained", ["good", "▲"]],
  ["missed more often", ["warn", "▽"]],
  ["caught more often", ["plain", "△"]],
  ["unusable", ["warn", "!"]],
  ["flaky", ["warn", "≈"]],
  ["missed", ["warn", "○"]],
  ["noise", ["warn", "~"]],
  ["unlabelled", ["warn", "?"]],
  ["valid", ["info", "◇"]],
  ["valid, unlabelled", ["info", "◇"]],
  ["caught", ["good", "✓"]],
  ["passed", ["good", "✓"]],
  ["failed", ["bad", "✕"]],
]);

const NEGATIVE_CHANGES = ["lost", "missed more often", "new noise", "misdescribed", "known false positive"];

const getTone = (status) => BADGE_STYLES.get(status)?.[0] ?? "plain";
const getSymbol = (status) => BADGE_STYLES.get(status)?.[1];

/** Return the distinct `statuses` in the order of `BADGE_STYLES`, followed by those that have no style. */
const sortStatuses = (statuses) => [
  ...new Set([...BADGE_STYLES.keys().filter((status) => statuses.includes(status)), ...statuses]),
];

function renderBadge(status, text = status) {
  const symbol = getSymbol(status);
  return h(`span.badge.${getTone(status)}`, symbol && h("span", { "aria-hidden": "true" }, symbol), text);
}

const renderChip = (text) => text && h("span.chip", text);

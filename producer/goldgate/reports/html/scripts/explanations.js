// The tables that count misses and noise, and the groups of repeated noise.

const BAR_WIDTH = 72;
const VISIBLE_BREAKDOWN_ROWS = 6;
const FILTERABLE_DIMENSIONS = ["cause", "tag"];

function renderBreakdownPanel({ dimension, rows }, tenantName) {
  const renderName = (name) =>
    FILTERABLE_DIMENSIONS.includes(dimension) && !["(none)", "(other)"].includes(name)
      ? h("a", { href: buildUrl({ tenant: tenantName, show: "missed", [dimension]: name }) }, name)
      : name;
  const renderRow = ({ name, count_text, fraction }) =>
    h(
      "li",
      h("span", renderName(name)),
      h("span.number", count_text),
      svg(
        "svg",
        { width: BAR_WIDTH, height: 10, "aria-hidden": "true" },
        svg("rect", { width: Math.max(1, fraction * BAR_WIDTH), height: 10, rx: 2 }),
      ),
    );
  const list = h("ul.breakdown");
  const showMoreButton = paginateItems(list, rows, renderRow, VISIBLE_BREAKDOWN_ROWS);
  return h("div.panel.card", h("h3", `By ${dimension}`), list, showMoreButton);
}

function renderNoiseGroup(tenantName, group) {
  const caseLinks = group.cases.map((name, index) => [index > 0 && ", ", renderCaseLink(tenantName, name)]);
  return h(
    "li.finding-item",
    h("div.badges", h("b", group.frequency_text), renderChip(group.rule && `rule ${group.rule}`)),
    renderRichText(group.detail),
    h("p.muted", caseLinks, group.omitted_case_count > 0 && ` and ${formatNumber(group.omitted_case_count)} more`),
  );
}

function renderRepeatedNoisePanel(tenantName, groups) {
  const list = h("ul.finding-list");
  const showMoreButton = paginateItems(list, groups, (group) => renderNoiseGroup(tenantName, group), 5);
  return h("div.panel.card", h("h3", "Repeated comments"), list, showMoreButton);
}

function renderExplanationSections(tenantName, view) {
  const renderTables = (tables) => tables.map((table) => renderBreakdownPanel(table, tenantName));
  const hasMeans = [view.miss_count_text, ...view.miss_tables.flatMap(({ rows }) => rows.map((row) => row.count_text))]
    .some((text) => text.includes("."));
  return [
    view.miss_tables.length > 0 &&
      renderSection(
        ["Misses ", h("small", view.miss_count_text)],
        h("div.cards.breakdowns", renderTables(view.miss_tables)),
        hasMeans && renderNote("A finding that one of three trials missed counts as a third of a miss."),
      ),
    view.noise_tables.length + view.noise_groups.length > 0 &&
      renderSection(
        ["Noise ", h("small", view.noise_count_text)],
        h(
          view.noise_groups.length ? "div.cards.noise" : "div.cards.breakdowns",
          view.noise_groups.length > 0 && renderRepeatedNoisePanel(tenantName, view.noise_groups),
          renderTables(view.noise_tables),
        ),
      ),
  ];
}

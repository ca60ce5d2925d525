// The tenant view: the reasons for its verdict, its categories compared with the baseline, and its cases.

const GROUP_EXPLANATIONS = new Map([
  ["missed more often", "Too few trials to rule out chance. The likeliest losses are first."],
  ["caught more often", "Too few trials to rule out chance. The likeliest gains are first."],
]);

function renderFindingGroupPanel(tenant, { kind, count, items }) {
  const list = h("ul.finding-list");
  const showMoreButton = paginateItems(list, items, (finding) => renderFindingItem(tenant.name, kind, finding), 5);
  const truncationNote =
    count > items.length && renderNote(`${items.length} of them are listed here; the cases below have more.`);
  const heading = h("h3", capitalize(kind), h("small", formatNumber(count)));
  const explanation = GROUP_EXPLANATIONS.has(kind) && renderNote(GROUP_EXPLANATIONS.get(kind));
  return h("div.panel.card", heading, explanation, list, showMoreButton, truncationNote);
}

function renderCategoriesSection({ categories, ratio_titles, omitted_category_count, metrics, reasons, notes }) {
  const hasComparison = categories[0].metrics.some((metric) => metric.change);
  const captions = [...categories.flatMap((row) => row.metrics), ...metrics].map(listMetricCaptions);
  const intervalLegend = run.is_live ? " A bar is the interval of the change, and the upright line is no change." : "";
  return renderSection(
    "Categories",
    renderCategoryTable(categories, ratio_titles),
    hasComparison && renderNote(`Changes since the baseline are in percentage points.${intervalLegend}`),
    renderOmissionNote(omitted_category_count ? [`${formatNumber(omitted_category_count)} more categories`] : []),
    metrics.length > 0 && renderMetricTiles(metrics),
    renderGlossary([reasons, notes, ratio_titles, captions]),
  );
}

function renderBehaviourPanel([title, lines]) {
  return h("div.panel.card", h("h3", title), renderBulletList(lines.map(renderRichText)));
}

function renderLabellingStep([instruction, commands]) {
  return [h("p", capitalize(instruction)), h("pre.command", commands.join("\n"))];
}

function renderTenantSections(tenant, tenantView) {
  const { failures, finding_groups, labelling_steps, behaviour, trend } = tenantView;
  const findingPanels = finding_groups.map((group) => renderFindingGroupPanel(tenant, group));
  return [
    failures.length > 0 && renderSection("Errors", h("div.panel.card", renderBulletList(failures))),
    renderCategoriesSection(tenantView),
    findingPanels.length > 0 && renderSection("Findings to look at", h("div.cards", findingPanels)),
    renderExplanationSections(tenant.name, tenantView.explanations),
    labelling_steps.length > 0 &&
      renderSection("Comments to label", h("div.panel.card", labelling_steps.map(renderLabellingStep))),
    behaviour.length > 0 &&
      renderSection(
        "Agent behaviour",
        h("div.cards", behaviour.map(renderBehaviourPanel)),
        renderNote("Advice; it gates nothing."),
      ),
    h("div.columns", renderEditsSection(tenant), renderTrendSection(trend)),
  ];
}

function renderTenantView(tenant) {
  const tenantView = tenant.block_id && readBlock(tenant.block_id);
  const omittedCaseCount = tenant.planned_case_count - (caseRowsByTenant.get(tenant.name)?.length ?? 0);
  const plannedCountText = formatNumber(tenant.planned_case_count);
  const omittedCasesText = `${formatNumber(omittedCaseCount)} of this tenant's ${plannedCountText} cases`;
  return [
    h(
      "div.heading",
      h(
        "div",
        h("h1", { tabindex: -1 }, tenant.name, renderBadge(tenant.verdict)),
        renderVerdictExplanation(tenant.verdict),
        tenantView && [renderBulletList(tenantView.reasons), h("div.muted", renderBulletList(tenantView.notes))],
      ),
      tenantView && h("div.panel.card", renderProperties(tenantView.properties)),
    ),
    tenantView
      ? renderTenantSections(tenant, tenantView)
      : [
          renderTenantTable([tenant]),
          renderOmissionNote(["this tenant's detail"], "report.json has it."),
          renderEditsSection(tenant),
        ],
    renderSection("Cases", renderCaseList()),
    renderOmissionNote(omittedCaseCount > 0 ? [omittedCasesText] : [], "What changed was kept first."),
  ];
}

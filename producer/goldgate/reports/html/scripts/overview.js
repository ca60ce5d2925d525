// The default view: cards for the tenants that did not clearly pass, the tenant table, the edits and the trend.

const MAX_TENANT_CARDS = 5;
const MAX_REASONS_PER_CARD = 5;
const MAX_FINDINGS_PER_CARD = 2;

function renderFindingItem(tenantName, kind, finding) {
  return h(
    "li.finding-item",
    h(
      "div.badges",
      renderBadge(kind),
      renderCaseLink(tenantName, finding.case),
      h("code.muted", finding.location),
      renderChip(finding.category),
      renderChip(finding.severity),
      renderChip(finding.must_catch && "must catch"),
    ),
    renderRichText(finding.detail),
    finding.catch_summary && h("p.trial-counts", capitalize(finding.catch_summary)),
    finding.reason && h("p.reason", capitalize(finding.reason)),
  );
}

function listCardMessages(tenant) {
  const { reasons, failures, notes } = readBlock(tenant.block_id);
  return [...reasons, ...failures, ...(reasons.length ? [] : notes)];
}

function renderTenantCard(tenant) {
  const { finding_groups } = readBlock(tenant.block_id);
  const negativeGroups = finding_groups.filter(
    ({ kind, is_relevant }) =>
      is_relevant && (tenant.verdict === "regression" ? NEGATIVE_CHANGES : ["lost", "missed more often"]).includes(kind),
  );
  const displayedFindings = negativeGroups
    .flatMap(({ kind, items }) => items.map((finding) => [kind, finding]))
    .slice(0, MAX_FINDINGS_PER_CARD);
  const findingCount = negativeGroups.reduce((sum, group) => sum + group.count, 0);
  const messages = listCardMessages(tenant);
  const href = buildUrl({ tenant: tenant.name });
  const renderMoreLink = (count, noun) =>
    count > 0 && h("a.more-link", { href }, `${formatNumber(count)} more ${noun}${count > 1 ? "s" : ""}`);
  return h(
    "article.panel.card.tenant-card",
    h(
      "div",
      h("h2", renderTenantLink(tenant.name), renderBadge(tenant.verdict)),
      renderBulletList(messages.slice(0, MAX_REASONS_PER_CARD)),
      renderMoreLink(messages.length - MAX_REASONS_PER_CARD, "reason"),
      tenant.verdict !== getElement("verdict").dataset.verdict && renderVerdictExplanation(tenant.verdict),
    ),
    displayedFindings.length > 0 &&
      h(
        "div",
        h(
          "ul.finding-list",
          displayedFindings.map(([kind, finding]) => renderFindingItem(tenant.name, kind, finding)),
        ),
        renderMoreLink(findingCount - displayedFindings.length, "finding"),
      ),
  );
}

function renderTenantTable(tenants) {
  const body = h("tbody");
  const renderRow = (tenant) =>
    h(
      "tr",
      h("th", { scope: "row" }, renderTenantLink(tenant.name)),
      h("td", renderBadge(tenant.verdict)),
      [...tenant.metric_cells, ...(run.is_live ? [tenant.per_review] : [])].map((text) => h("td.number", text)),
    );
  const showMoreButton = paginateItems(body, tenants, renderRow, 25);
  const renderNumericHeadings = (names) => flattenTruthy(names).map((name) => h("th.number", name));
  const headings = [
    "Tenant",
    "Verdict",
    ...renderNumericHeadings(["Cases scored"]),
    ...renderCountHeadings(),
    ...renderNumericHeadings([...run.ratio_titles.map(capitalize), run.is_live && "Per review"]),
  ];
  return [renderTable(headings, body), showMoreButton];
}

function renderOverview() {
  const flaggedTenants = run.tenants
    .filter((tenant) => tenant.verdict !== "pass" && tenant.block_id)
    .slice(0, MAX_TENANT_CARDS);
  const cardMessages = flaggedTenants.map((tenant) => listCardMessages(tenant).slice(0, MAX_REASONS_PER_CARD));
  const pooledMetrics = run.pooled_metrics;
  const tenantTexts = [cardMessages, run.ratio_titles];
  const pooledTexts = pooledMetrics.map((metric) => [metric.name, listMetricCaptions(metric)]);
  const onlyTenant = run.tenants.length === 1 && run.tenants[0];
  return [
    flaggedTenants.length > 0 && h("div.stack.tenant-cards", flaggedTenants.map(renderTenantCard)),
    renderSection("Tenants", renderTenantTable(run.tenants), renderGlossary(tenantTexts)),
    pooledMetrics.length > 0 &&
      renderSection(
        "All tenants together",
        renderMetricTiles(pooledMetrics),
        renderGlossary(pooledTexts, tenantTexts),
      ),
    h("div.columns", renderEditsSection(), renderTrendSection(run.trend)),
    onlyTenant.block_id
      ? renderExplanationSections(onlyTenant.name, readBlock(onlyTenant.block_id).explanations)
      : run.miss_causes.rows.length > 0 &&
        renderSection(
          "Misses",
          h("div.cards.breakdowns", renderBreakdownPanel(run.miss_causes)),
          renderNote("A tenant's view also counts them by path, language, tag and severity, and groups its noise."),
        ),
    renderSection("Cases", renderCaseList()),
    renderOmissionNote(
      run.omissions,
      "What changed was kept first. A run with --tenant has more room for that tenant.",
    ),
  ];
}

// Case lists, with their filter controls, and the search view.

function renderCaseBadges(row) {
  const { statuses } = row;
  const isMissImplied = statuses.includes("lost") || statuses.includes("missed more often");
  const impliedStatuses = [isMissImplied && "missed", statuses.includes("new noise") && "noise"];
  return sortStatuses(statuses)
    .filter((status) => !impliedStatuses.includes(status))
    .map((status) => renderBadge(status));
}

function renderCaseRow(row, listRoute) {
  return h(
    "tr",
    !listRoute.tenant && h("td.muted", row.tenant),
    h("th", { scope: "row" }, renderCaseLink(row.tenant, row.name, listRoute)),
    h("td", row.title, " ", row.tags.map(renderChip)),
    h("td", h("div.badges", renderCaseBadges(row), !row.block_id && h("small", "findings left out"))),
  );
}

function renderCaseTable(rows, listRoute) {
  if (!rows.length) return [renderNote("No case matches.")];
  const body = h("tbody");
  const showMoreButton = paginateItems(body, rows, (row) => renderCaseRow(row, listRoute));
  return [renderTable(flattenTruthy([!listRoute.tenant && "Tenant", "Case", "Title", "Outcome"]), body), showMoreButton];
}

function renderStatusFilter(rows, listRoute, setFilter) {
  const { counts, totalCount } = countFilterValues(rows, listRoute, "show");
  const statuses = sortStatuses([...counts.keys()]);
  const renderButton = (status) =>
    h(
      "button",
      { type: "button", "aria-pressed": String(status === (listRoute.show ?? "")), click: () => setFilter("show", status) },
      status || "all",
      " ",
      h("small", formatNumber(status ? counts.get(status) : totalCount)),
    );
  return h("div.button-group", { role: "group", "aria-label": "Filter the cases" }, ["", ...statuses].map(renderButton));
}

function renderSelectFilter(rows, listRoute, setFilter, name, title) {
  const { counts } = countFilterValues(rows, listRoute, name);
  const options = [...counts]
    .toSorted(([, leftCount], [, rightCount]) => rightCount - leftCount)
    .map(([value, count]) =>
      h("option", { value, selected: value === listRoute[name] }, `${value} (${formatNumber(count)})`),
    );
  const attributes = { name, "aria-label": title, change: ({ target }) => setFilter(name, target.value) };
  return options.length > 0 && h("select", attributes, h("option", { value: "" }, `${title}: any`), options);
}

/** Render the cases that the current route selects, below the controls that change its filters. */
function renderCaseList() {
  const rows = searchRows(getListRoute(getCurrentRoute()));
  const container = h("div.case-list");
  function setFilter(name, value) {
    history.replaceState(history.state, "", buildUrl({ ...getCurrentRoute(), [name]: value }));
    updateList();
    container.querySelector(name === "show" ? "[aria-pressed=true]" : `[name=${name}]`)?.focus({ preventScroll: true });
  }
  function updateList() {
    const listRoute = getListRoute(getCurrentRoute());
    const controls = h(
      "div.filters",
      renderStatusFilter(rows, listRoute, setFilter),
      renderSelectFilter(rows, listRoute, setFilter, "cause", "Cause of a miss"),
      renderSelectFilter(rows, listRoute, setFilter, "tag", "Tag"),
    );
    container.replaceChildren(controls, h("div.cases", renderCaseTable(filterRows(rows, listRoute), listRoute)));
  }
  updateList();
  return [container, renderIndexNote(rows)];
}

function renderIndexNote(rows) {
  const scopeRows = getCurrentRoute().q ? caseRows : rows;
  const count = scopeRows.filter((row) => !row.block_id && !row.statuses.includes("not reviewed")).length;
  const text = `For ${formatNumber(count)} of the cases, search and filters see only the name, title, tags and change.`;
  return count > 0 && renderNote(text);
}

function renderSearchView(query) {
  const matchesQuery = createQueryMatcher(query);
  const matchingTenants = run.tenants.filter((tenant) => matchesQuery(normalizeSearchText(tenant.name)));
  const resultText = `${formatNumber(searchRows({ q: query }).length)} of ${formatNumber(caseRows.length)} found`;
  return [
    h("h1", { tabindex: -1 }, `Search: ${query}`),
    matchingTenants.length > 0 && renderSection("Tenants", renderTenantTable(matchingTenants)),
    renderSection(["Cases ", h("small", { role: "status" }, resultText)], renderCaseList()),
    renderOmissionNote(run.omissions),
  ];
}

// Search and filters. A list route selects cases with `q`, `show`, `tag` and `cause`, within one `tenant` or all.
// A case's route carries the selection that led to it, with `in=tenant` if that covered only the case's tenant.

/** For each filter's route parameter, a function that returns a row's values. "noise" includes "new noise". */
const FILTER_VALUES = {
  show: (row) => (row.statuses.includes("new noise") ? [...row.statuses, "noise"] : row.statuses),
  tag: (row) => row.tags,
  cause: (row) => row.causes,
};

const searchTextCache = new Map();

/** Return the lower-case text that a search query is matched against for the case in `row`. */
function getSearchText(row) {
  if (!searchTextCache.has(row)) {
    const fields = [`${row.tenant}/${row.name}`, row.title, ...row.statuses, ...row.tags, ...row.causes];
    if (row.block_id) {
      const { description, labels, trials, files } = readBlock(row.block_id);
      const annotations = [...labels, ...trials.flatMap((trial) => trial.findings)];
      fields.push(
        extractPlainText(description),
        annotations.map((item) => [extractPlainText(item.detail), item.file, item.category, item.severity, item.rule]),
        files.map((file) => file.path),
      );
    }
    searchTextCache.set(row, normalizeSearchText(flattenTruthy(fields).join("\n")));
  }
  return searchTextCache.get(row);
}

/** Fold case, and drop the characters of Markdown, so that a comment is found as displayed and as written. */
const normalizeSearchText = (text) => text.normalize("NFC").toLowerCase().replaceAll(/[`*]/g, "");

function createQueryMatcher(query) {
  const terms = normalizeSearchText(query).split(/\s+/);
  return (normalizedText) => terms.every((term) => normalizedText.includes(term));
}

/** Return the rows that the tenant and the query of `listRoute` select, before its filters. */
function searchRows({ tenant, q }) {
  const matchesQuery = q && createQueryMatcher(q);
  return caseRows.filter((row) => (!tenant || row.tenant === tenant) && (!q || matchesQuery(getSearchText(row))));
}

function filterRows(rows, listRoute) {
  const activeFilters = Object.entries(FILTER_VALUES).filter(([name]) => listRoute[name]);
  return rows.filter((row) => activeFilters.every(([name, getValues]) => getValues(row).includes(listRoute[name])));
}

/** Count the rows by each value of the filter `name`, under the other filters of `listRoute`. */
function countFilterValues(rows, listRoute, name) {
  const counts = new Map(listRoute[name] ? [[listRoute[name], 0]] : []);
  const candidateRows = filterRows(rows, { ...listRoute, [name]: "" });
  for (const row of candidateRows) {
    for (const value of new Set(FILTER_VALUES[name](row))) counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  return { counts, totalCount: candidateRows.length };
}

/** Return the route of the list that `route` displays, or that its case was opened from. */
function getListRoute(route) {
  const { q, show, tag, cause } = route;
  const isWithinTenant = route.case ? route.in === "tenant" : !q;
  return { tenant: isWithinTenant ? route.tenant : "", q, show, tag, cause };
}

function buildCaseRoute(row, { tenant, ...selection }) {
  return { tenant: row.tenant, case: row.name, in: tenant && "tenant", ...selection };
}

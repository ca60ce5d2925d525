// Access to the run's data blocks, and routing. A route is a query string in the URL fragment, so every view has a URL.

const blockCache = new Map();

/** Return the JSON data block whose element has the id `blockId`. Each block is parsed on first use. */
function readBlock(blockId) {
  if (!blockCache.has(blockId)) blockCache.set(blockId, JSON.parse(getElement(blockId).textContent));
  return blockCache.get(blockId);
}

const run = readBlock("run");
const tenantsByName = new Map(run.tenants.map((tenant) => [tenant.name, tenant]));

const CHANGE_STATUSES = ["worse", "errored", "better"];

/** Read the rows of all cases: those with details and those in the index, with the changed cases first. */
function readCaseRows() {
  const indexedRows = run.index_block_ids.map(readBlock).flatMap(([tenant, entries]) =>
    entries.map(([name, title = "", statuses = [], tags = []]) => ({ tenant, name, title, statuses, tags, causes: [] })),
  );
  const rows = [...readBlock("cases"), ...indexedRows];
  const { changed = [], unchanged = [] } = Object.groupBy(rows, ({ statuses }) =>
    statuses.some((status) => CHANGE_STATUSES.includes(status)) ? "changed" : "unchanged",
  );
  return [...changed, ...unchanged];
}

const caseRows = readCaseRows();
const caseRowsByTenant = Map.groupBy(caseRows, (row) => row.tenant);

const findCaseRow = (tenantName, caseName) => caseRowsByTenant.get(tenantName)?.find((row) => row.name === caseName);
const parseRoute = (fragment) => Object.fromEntries(new URLSearchParams(fragment.slice(1)));
const getCurrentRoute = () => parseRoute(location.hash);
const buildUrl = (route) => `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value))}`;
const renderTenantLink = (tenantName) => h("a.focus-target", { href: buildUrl({ tenant: tenantName }) }, tenantName);

/** Render a link to a case, from which the next and previous cases are those of `listRoute`. */
function renderCaseLink(tenant, name, listRoute = { tenant }) {
  return h("a.focus-target", { href: buildUrl(buildCaseRoute({ tenant, name }, listRoute)) }, name);
}

function renderOmissionNote(omissions, advice = "") {
  return (
    omissions.length > 0 &&
    h("p.note.omission-note", `To stay small, this page leaves out ${omissions.join("; ")}. ${advice}`)
  );
}

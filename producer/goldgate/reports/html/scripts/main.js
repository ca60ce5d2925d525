// The entry point: renders the view for the current route, and registers the event listeners.

/** Whether the link that was clicked last leads from a case to its list, which then opens at that case's row. */
let shouldRevealRow = false;

function renderView(route) {
  if (route.case) {
    const row = findCaseRow(route.tenant, route.case);
    if (row) return row.block_id ? renderCaseView(row, route) : renderIndexedCaseView(row, route);
  } else if (route.q) return renderSearchView(route.q);
  else if (!route.tenant) return renderOverview();
  else if (tenantsByName.has(route.tenant)) return renderTenantView(tenantsByName.get(route.tenant));
  return [
    h("h1", { tabindex: -1 }, "Not in this report"),
    renderOmissionNote(run.omissions),
    h("a", { href: "#" }, "Back to the verdict"),
  ];
}

function renderBreadcrumb(route) {
  if (!route.case) return route.tenant && !route.q ? [h("span", route.tenant)] : [];
  return [h("a", { href: buildUrl({ tenant: route.tenant }) }, route.tenant), h("span", route.case)];
}

function updatePage() {
  const route = getCurrentRoute();
  getElement("verdict").hidden = Boolean(route.q || route.tenant);
  getElement("breadcrumb").replaceChildren(...renderBreadcrumb(route));
  getElement("view").replaceChildren(...flattenTruthy(renderView(route)));
}

function handleHashChange({ oldURL }) {
  const previousRoute = parseRoute(new URL(oldURL).hash);
  const route = getCurrentRoute();
  getElement("search").value = route.q ?? "";
  updatePage();
  const isSameCase = route.case && previousRoute.case === route.case && previousRoute.tenant === route.tenant;
  const elementToFocus =
    (isSameCase && document.querySelector("[aria-current]")) || document.querySelector("main > :not([hidden]) h1");
  elementToFocus.focus({ preventScroll: true });
  if (history.state?.position) return restoreViewState(history.state.position);
  if (isSameCase) return;
  scrollTo(0, 0);
  if (route.case) return;
  if (shouldRevealRow && revealCaseRow(previousRoute)) return;
  if (Object.keys(FILTER_VALUES).some((name) => route[name])) document.querySelector(".case-list")?.scrollIntoView();
}

function handleSearchInput({ target }) {
  const route = getCurrentRoute();
  const query = target.value.trim();
  const isSearchView = Boolean(route.q && !route.case);
  const searchUrl = buildUrl({ ...getListRoute(route), tenant: "", q: query });
  if (isSearchView) {
    // A search adds one history entry, regardless of the number of keystrokes. Clearing it returns to its origin.
    const originUrl = history.state?.originUrl;
    history.replaceState(query ? { originUrl } : null, "", (!query && originUrl) || searchUrl);
  } else {
    if (!query && !route.q) return;
    saveViewState();
    const originUrl = buildUrl({ ...route, q: "" });
    history.pushState({ originUrl }, "", query ? searchUrl : originUrl);
  }
  updatePage();
  scrollTo(0, 0);
}

function handleClick({ target }) {
  const link = target.closest("a[href^='#']");
  if (!link) return;
  shouldRevealRow = link.rel === "up";
  saveViewState(link);
}

history.scrollRestoration = "manual";
addEventListener("hashchange", handleHashChange);
addEventListener("keydown", handleKeyDown);
addEventListener("click", handleClick);
addEventListener("beforeunload", () => saveViewState());
getElement("search").addEventListener("input", handleSearchInput);
getElement("theme-button").addEventListener("click", toggleTheme);
getElement("help-button").addEventListener("click", KEY_BINDINGS["?"]);
getElement("created-at").textContent = `${formatTimestamp(run.created_at)}:`;
getElement("search").value = getCurrentRoute().q ?? "";
updatePage();
if (history.state?.position) restoreViewState(history.state.position);

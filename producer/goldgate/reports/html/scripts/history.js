// Saves a view's position in its history entry, so that Back and Forward return to the same row.

const MAX_REVEALED_ROWS = 5000;

const listShowMoreButtons = () => [...document.querySelectorAll("#view .show-more")];
const listViewLinks = () => [...document.querySelectorAll("#view a")];

/** Save the scroll offset, the page count of each list, and the position of `link` if the user is following it. */
function saveViewState(link) {
  const position = {
    scrollY,
    pageCounts: listShowMoreButtons().map((button) => Number(button.dataset.pageCount)),
    linkIndex: listViewLinks().indexOf(link),
    linkTop: link?.getBoundingClientRect().top,
  };
  history.replaceState({ ...history.state, position }, "");
}

function restoreViewState({ scrollY: savedScrollY, pageCounts, linkIndex, linkTop }) {
  listShowMoreButtons().forEach((button, index) => {
    while (!button.hidden && Number(button.dataset.pageCount) < pageCounts[index]) button.click();
  });
  const link = listViewLinks()[linkIndex];
  link?.focus({ preventScroll: true });
  scrollTo(0, link ? scrollY + link.getBoundingClientRect().top - linkTop : savedScrollY);
}

/** Focus the case list's row of the case in `caseRoute`, adding pages as needed. Return whether the list has it. */
function revealCaseRow(caseRoute) {
  const listRoute = getListRoute(getCurrentRoute());
  const index = filterRows(searchRows(listRoute), listRoute).indexOf(findCaseRow(caseRoute.tenant, caseRoute.case));
  const body = document.querySelector(".cases tbody");
  if (index < 0 || index >= MAX_REVEALED_ROWS || !body) return false;
  while (body.rows.length <= index) document.querySelector(".cases .show-more").click();
  const link = body.rows[index].querySelector("a");
  link.focus({ preventScroll: true });
  link.scrollIntoView({ block: "center" });
  return true;
}

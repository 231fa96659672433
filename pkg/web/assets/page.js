// The server does all rendering and filtering. This script reloads the page content periodically and on filter input.
const POLL_INTERVAL_MS = 3000;
const REQUEST_TIMEOUT_MS = 10000;

const filterForm = document.querySelector("form");
let latestRequestId = 0;

async function refreshPage() {
  const requestId = ++latestRequestId;
  let newDocument;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
    if (response.ok) newDocument = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    // newDocument stays undefined, which shows the offline notice.
  }
  if (requestId !== latestRequestId) return;
  const newList = newDocument?.getElementById("list"); // absent from a proxy's login page
  document.getElementById("offline").hidden = Boolean(newList);
  if (!newList) return;
  document.title = newDocument.title;
  document.getElementById("list").hidden = newList.hidden;
  for (const element of document.querySelectorAll("[data-live]")) {
    const newElement = newDocument.getElementById(element.id);
    if (!element.isEqualNode(newElement)) element.replaceWith(newElement);
  }
}

// The overview of several environments has no filter.
filterForm?.addEventListener("input", () => {
  const nonEmptyFields = [...new FormData(filterForm)].filter(([, value]) => value);
  history.replaceState(null, "", "?" + new URLSearchParams(nonEmptyFields));
  refreshPage();
});

// A refresh would clear the text selection, so it is skipped while text is selected.
async function pollServer() {
  if (!document.hidden && getSelection().isCollapsed) await refreshPage();
  setTimeout(pollServer, POLL_INTERVAL_MS);
}
setTimeout(pollServer, POLL_INTERVAL_MS);

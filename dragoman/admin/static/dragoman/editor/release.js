// The release page's tests and replay. They load after the page, and the release does not wait for them.
import { replaceHtml } from "../runs/polling.js";

const { byId, el, fetchJson, notice } = dragoman;

const MAX_SECONDS = 600;
const MAX_PROBLEMS = 10;
/** @type {WeakMap<HTMLElement, Promise<any>>} the latest request for each container */
const requests = new WeakMap();

/** The address of a check, for the version and the draft that this page shows. */
function checkUrl(path) {
  const url = new URL(path + location.search, location.href);
  url.searchParams.set("edits", byId("edits", HTMLInputElement).value);
  return url;
}

/**
 * @param {HTMLElement} container
 * @param {string} waitingText
 * @param {Promise<{html?: string, problems?: Problem[]}>} request
 */
async function show(container, waitingText, request) {
  requests.set(container, request);
  container.replaceChildren(el("p", { class: "subtle" }, waitingText));
  const { html = "", problems } = await request;
  if (requests.get(container) !== request) return;
  const content = el("div", { class: "field" });
  if (problems) {
    content.append(...problems.slice(0, MAX_PROBLEMS).map(({ message }) => notice("bad", message)));
    requests.delete(container);
  } else {
    replaceHtml(content, html);
  }
  container.replaceChildren(content);
}

function replay() {
  const url = checkUrl("replay/");
  url.searchParams.set("last", byId("last", HTMLSelectElement).value);
  show(byId("replay"), "Replaying… You need not wait for it.", fetchJson(url, {}, MAX_SECONDS));
}

/** @param {Event} event */
function compareOpenedRun({ target }) {
  if (!(target instanceof HTMLDetailsElement) || !target.open || !target.dataset.run) return;
  const container = /** @type {HTMLElement} */ (target.lastElementChild);
  if (requests.has(container)) return;
  const url = checkUrl(`replay/${target.dataset.run}/`);
  show(container, "Comparing…", fetchJson(url, undefined, MAX_SECONDS));
}

show(byId("tests"), "Testing…", fetchJson(checkUrl("tests/"), undefined, MAX_SECONDS));
// A first version has no runs to replay.
if (document.getElementById("replay")) {
  byId("last").addEventListener("change", replay);
  byId("replay").addEventListener("toggle", compareOpenedRun, { capture: true });
  replay();
}

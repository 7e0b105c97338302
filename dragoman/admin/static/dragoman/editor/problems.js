// The problems that the server found: each at the nearest field on the page, and all in one list.
import { bindingOf } from "./bindings.js";
import { child, pathKey, startsWith, valueAt } from "./data.js";
import { draft } from "./draft.js";
import { TOP_LISTS } from "./tree.js";

/** @typedef {import("./data.js").Path} Path */

const { byId, el, findAll } = dragoman;

const MAX_LISTED = 50;
const OWN_CONTROL =
  ":scope > :is(textarea, select), :scope > .entry > textarea, :scope > .line > .entry > textarea";
let listedProblems;

/** @returns {Map<string, HTMLElement>} the bound elements on the page, by the key of their path */
export function elementsByPath() {
  const elements = new Map();
  for (const element of findAll("[data-bound]")) {
    const { place, rootKeys } = bindingOf(element);
    const paths = rootKeys?.map((key) => [key]) ?? [place.path];
    for (const path of paths) elements.set(pathKey(path), element);
  }
  return elements;
}

/**
 * The element of the longest prefix of the path that has one, and the rest of the path.
 * @param {Map<string, HTMLElement>} elements
 * @param {Path} path
 */
export function nearestElement(elements, path) {
  for (let length = path.length; length >= 0; length--) {
    const element = elements.get(pathKey(path.slice(0, length)));
    if (element) return { element, rest: path.slice(length) };
  }
  return { element: undefined, rest: path };
}

/** A path from its innermost step, as in "price › input.quantity". Undefined outside the steps. */
function describeFromStep(path) {
  if (!TOP_LISTS.some((list) => startsWith(path, list.path))) return undefined;
  for (let length = path.length; length > 0; length--) {
    const id = child(valueAt(draft.state.data, path.slice(0, length)), "id");
    if (typeof path[length - 1] === "number" && typeof id === "string" && id) {
      return [id, path.slice(length).join(".")].filter(Boolean).join(" › ");
    }
  }
  return undefined;
}

/** @param {Problem} problem */
function describePlace({ path, place, line }) {
  return [line && `line ${line}`, describeFromStep(path) ?? place].filter(Boolean).join(", ");
}

function showAtFields() {
  for (const list of findAll(".problems:not(:empty)")) list.replaceChildren();
  for (const control of findAll("[data-bound] [aria-invalid]")) control.ariaInvalid = null;
  const elements = elementsByPath();
  for (const { path, message } of draft.problems) {
    const { element, rest } = nearestElement(elements, path);
    if (!element) continue;
    const text = rest.length ? `${rest.join(".")}: ${message}` : message;
    bindingOf(element).problemList.append(el("p", { class: "error" }, text));
    element.closest("details")?.setAttribute("open", "");
    element.querySelector(OWN_CONTROL)?.setAttribute("aria-invalid", "true");
  }
}

function showList(onSelect) {
  if (listedProblems === draft.problems) return;
  listedProblems = draft.problems;
  const container = byId("problems");
  container.replaceChildren();
  const count = draft.problems.length;
  if (!count) return;
  const title = el("h3", {}, `${count} ${count === 1 ? "thing" : "things"} to fix before release`);
  const buttons = draft.problems.slice(0, MAX_LISTED).map((problem) => {
    const place = el("code", {}, describePlace(problem));
    return el(
      "button",
      { type: "button", onclick: () => onSelect(problem) },
      place,
      problem.message,
    );
  });
  container.append(el("div", { class: "notice", "data-state": "bad" }, title, buttons));
}

/** @param {(problem: Problem) => void} onSelect called when a listed problem is clicked */
export function showProblems(onSelect) {
  showAtFields();
  showList(onSelect);
}

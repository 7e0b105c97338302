// The editor's page: its tabs, and the drawing of each part when the draft changes.
import { bindingOf, updateLiveParts } from "./bindings.js";
import { isOpen } from "./controls.js";
import { items, pathKey } from "./data.js";
import { draft, emit, isReadOnly, on, openCard, page, redo, undo } from "./draft.js";
import { elementsByPath, nearestElement, showProblems } from "./problems.js";
import { recipeKind, recipePane } from "./recipe.js";
import { testsPanel } from "./recipe-tests.js";
import { recoverUnsavedDraft, save } from "./saving.js";
import { stepStates, testRunPane } from "./test-run.js";
import { runTestsIfChanged, tests } from "./testing.js";
import { cardHolding, updateDiagram, workflowPane } from "./workflow.js";
import {
  statesInOpenTest,
  testStatus,
  unreachedSteps,
  workflowTestsPane,
} from "./workflow-tests.js";
import { goToLine, updateLineNumbers, yamlPane } from "./yaml.js";

/** @typedef {import("./data.js").Path} Path */

const { badge, byId, closestTo, el, findAll, notice } = dragoman;

const CONTROLS = ".editor :is(button, textarea, select, input, summary):not(:disabled)";
const REFRESH_DELAY = 120;
const MAX_TAB_WAIT = 3000;
const isWorkflow = page.kind === "workflow";

const PANES = {
  Design: isWorkflow ? workflowPane : recipePane,
  ...(isWorkflow && { Tests: workflowTestsPane }),
  "Test run": testRunPane,
  YAML: yamlPane,
};
let currentTab = draft.state.data ? "Design" : "YAML";
if (draft.state.data && !isReadOnly && "sample" in page) currentTab = "Test run";
const requestedTest = Number(new URLSearchParams(location.search).get("test")) - 1;
if (isWorkflow && requestedTest in items(tests.value)) {
  currentTab = "Tests";
  draft.openCard = ["tests", requestedTest];
}
let isWaitingForYaml = false; // Whether the pane is empty because the YAML has not been read.
let refreshTimer;

async function openTab(name) {
  // A tab shows the problems that the save finds, but a save that hangs must not keep it shut.
  await Promise.race([save(), new Promise((resolve) => setTimeout(resolve, MAX_TAB_WAIT))]);
  currentTab = name;
  redraw();
}

/** @param {{path: Path, line?: number}} target a problem, or a step in the diagram */
async function reveal({ path, line }) {
  if (currentTab === "YAML" && line) {
    goToLine(line);
    return;
  }
  const tab = isWorkflow && path[0] === "tests" ? "Tests" : "Design";
  if (currentTab !== tab) await openTab(tab);
  if (draft.state.data) openCard(isWorkflow ? cardHolding(path) : null, path);
}

/** What identifies a control across a redraw: its place, and its label without any key in it. */
function identityOf(control) {
  // A step's own buttons move with the step, so their place says nothing.
  if (control.closest(".tools")) return control.ariaLabel;
  const bound = control.closest("[data-bound]");
  const place = bound ? pathKey(bindingOf(bound).place.path) : "";
  const label = control.ariaLabel?.replace(/ (of|to|for) .*/, "");
  return `${place} ${label ?? control.className + control.tagName}`;
}

/** @param {Path} path */
function focusOn(path) {
  const { element } = nearestElement(elementsByPath(), path);
  if (!element) return;
  element.closest("details")?.setAttribute("open", "");
  const preferred = element.matches(".box") ? ".heading" : "textarea, select";
  const control = findAll(preferred, element)[0] ?? findAll("button", element)[0];
  if (!control) return;
  control.focus({ preventScroll: true });
  if (control instanceof HTMLTextAreaElement) control.select();
  control.closest("[data-open]")?.querySelector(".form")?.scrollIntoView({ block: "nearest" });
  control.scrollIntoView({ block: "nearest" });
}

/** Note the focused control. The returned function focuses its replacement after a redraw. */
function rememberFocus() {
  const focused = document.activeElement;
  if (!focused?.closest(".editor")) return undefined;
  const identity = identityOf(focused);
  const { top } = focused.getBoundingClientRect();
  return () => {
    if (focused === document.activeElement) return;
    const replacement = findAll(CONTROLS).find((control) => identityOf(control) === identity);
    if (replacement) {
      replacement.focus({ preventScroll: true });
      scrollBy(0, replacement.getBoundingClientRect().top - top); // A card above may have closed.
    } else {
      findAll("[data-open] .heading")[0]?.focus({ preventScroll: true });
    }
  };
}

function redrawToggledCards() {
  for (const card of findAll(".box")) {
    const { place, rebuild } = bindingOf(card);
    if (rebuild && card.hasAttribute("data-open") !== isOpen(place)) card.replaceWith(rebuild());
  }
}

function currentPane() {
  if (isWaitingForYaml)
    return notice("wary", "The YAML cannot be read. Fix it in its tab, or undo.");
  return PANES[currentTab]();
}

/** @param {{focus?: Path, onlyCards?: boolean}} [options] */
function redraw({ focus, onlyCards } = {}) {
  const restoreFocus = rememberFocus();
  for (const tab of byId("tabs").children)
    tab.ariaSelected = String(tab.textContent === currentTab);
  isWaitingForYaml = !draft.state.data && currentTab !== "YAML";
  if (onlyCards) redrawToggledCards();
  else byId("pane").replaceChildren(currentPane());
  if (!isWorkflow) {
    const showsTests = draft.state.data && currentTab !== "YAML";
    byId("side").replaceChildren(showsTests ? testsPanel() : "");
  }
  refresh();
  if (focus) focusOn(focus);
  else restoreFocus?.();
}

/** What the diagram says about each step, which depends on the tab. */
function diagramMarks() {
  if (currentTab === "Test run") return { states: stepStates() };
  const states = currentTab === "Tests" ? statesInOpenTest() : undefined;
  return states ? { states } : { untested: unreachedSteps() };
}

/** Update everything but the fields. */
function refresh() {
  clearTimeout(refreshTimer);
  if (draft.state.data) {
    updateLiveParts();
    if (isWorkflow) updateDiagram(byId("side"), diagramMarks(), (path) => reveal({ path }));
  }
  if (currentTab === "YAML") updateLineNumbers();
  showProblems(reveal);
  if (isReadOnly) return;
  byId("undo", HTMLButtonElement).disabled = !draft.undoStack.length;
  byId("redo", HTMLButtonElement).disabled = !draft.redoStack.length;
}

function staleNotice({ version, base }) {
  const against = base ? `&against=${base}` : "";
  const link = el(
    "a",
    { href: `../versions/?version=${version}${against}` },
    "See what it changed",
  );
  const text = `v${version} was released after this draft began, and the draft may lack its changes. `;
  return el("p", { id: "stale", class: "notice", "data-state": "wary" }, text, link, ".");
}

function showStatus() {
  const { version, is_draft, is_stale, edits } = draft.status;
  byId("status").replaceChildren(
    version ? badge(`v${version} is live`, "good") : badge("not released", ""),
    is_draft ? badge("draft", "busy") : "",
  );
  document.getElementById("stale")?.remove();
  if (is_stale) byId("notices").append(staleNotice(draft.status));
  if (isReadOnly) return;
  byId("edits", HTMLInputElement).value = edits;
  for (const control of findAll("#release, #discard")) control.hidden = !is_draft;
}

/** @param {KeyboardEvent} event */
function shortcutFor(event) {
  if (!event.ctrlKey && !event.metaKey) return undefined;
  const key = event.key.toLowerCase();
  if (key === "s") return save;
  // A text box has the browser's own undo.
  if (key === "z" && !closestTo(event, "textarea, input")) return event.shiftKey ? redo : undo;
  return undefined;
}

function listenForEditing() {
  byId("undo").addEventListener("click", undo);
  byId("redo").addEventListener("click", redo);
  byId("release").addEventListener("click", (event) => {
    if (event.defaultPrevented || !draft.problems.length) return;
    event.preventDefault();
    reveal(draft.problems[0]);
  });
  document.addEventListener("keydown", (event) => {
    const action = shortcutFor(event);
    if (!action) return;
    event.preventDefault();
    action();
  });
}

on("redraw", redraw);
on("refresh", refresh);
on("edit", () => {
  clearTimeout(refreshTimer);
  refreshTimer = setTimeout(refresh, REFRESH_DELAY);
});
on("checked", () => {
  showStatus();
  if (isWaitingForYaml) redraw();
  else refresh();
  if (isWorkflow || recipeKind()?.is_pure) runTestsIfChanged();
});

for (const name of Object.keys(PANES)) {
  if (isReadOnly && name === "Test run") continue;
  byId("tabs").append(
    el("button", { type: "button", role: "tab", onclick: () => openTab(name) }, name),
  );
}
if (isWorkflow) byId("saving").before(testStatus(() => openTab("Tests")));
if (!isReadOnly) listenForEditing();
redraw();
emit("checked");
recoverUnsavedDraft();

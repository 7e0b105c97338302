// A test run of the draft, with a form made from its input schema.
import { schemaForm } from "../playground/schema-form.js";
import { pollRun } from "../runs/polling.js";
import { livePart } from "./bindings.js";
import { collapsible } from "./controls.js";
import { stringify } from "./data.js";
import { draft, draftSource, emit, page, root } from "./draft.js";
import { chosenFunction } from "./recipe-forms.js";

const { badge, el, fetchJson, notice, parseJson } = dragoman;

// These outlive the pane, so that a visit to another tab loses neither the input nor the outcome.
const outcome = el("div", { class: "stack", "aria-live": "polite" });
const warning = el("p", { class: "error" });
const textInput = el("textarea", { rows: 2, id: "test-run-text" });
const fileInput = el("input", { type: "file", multiple: true, id: "test-run-files" });
let inputForm;
/** @type {{progress: string, page: string, state: object, steps?: any} | undefined} */
let latestRun;

const isOutdated = () => latestRun !== undefined && latestRun.state !== draft.state;

/**
 * The states of the steps in the latest run, unless the draft has changed since.
 * @returns {import("../runs/diagram.js").Options["states"]}
 */
export const stepStates = () => (isOutdated() ? undefined : latestRun?.steps);

function outdatedNotice() {
  if (!isOutdated()) return "";
  return notice(
    "wary",
    "The draft has changed since the run below. Run it again to see what it does now.",
  );
}

function showOutcome(progress, runUrl) {
  const link = el("a", { class: "button small end", href: runUrl }, "Open the run");
  const heading = el("div", { class: "row" }, el("h2", {}, "Run"), badge(progress.state), link);
  const parts = [
    progress.waits && notice("wary", "It waits for a person. Open the run to answer."),
    progress.error && notice("bad", progress.error),
    progress.text && el("p", {}, progress.text),
    progress.output && el("pre", { class: "code", tabindex: 0 }, progress.output),
    progress.files > 0 &&
      el("p", { class: "subtle" }, "It gave files too. Open the run to download them."),
  ];
  outcome.replaceChildren(el("section", { class: "card" }, heading, parts.filter(Boolean)));
}

/** @param {NonNullable<typeof latestRun>} run its addresses, and the state of the draft that it runs */
function watch(run) {
  latestRun = run;
  function onUpdate(progress) {
    if (run !== latestRun) return;
    run.steps = progress.steps;
    showOutcome(progress, run.page);
    emit("refresh");
  }
  const onError = (message) => warning.replaceChildren(message);
  pollRun(() => run.progress, { onUpdate, onError, minDelay: 300 });
}

async function startRun(event) {
  event.preventDefault();
  const data = JSON.stringify(inputForm.value()) ?? "{}";
  const state = draft.state;
  const body = new FormData();
  body.set("source", draftSource());
  body.set("text", textInput.value);
  for (const file of fileInput.files ?? []) body.append("files", file);
  if (data !== "{}" || !textInput.value) body.set("data", data);

  event.submitter.disabled = true;
  const reply = await fetchJson("../try/", body);
  event.submitter.disabled = false;
  inputForm.showProblems(reply.problems);
  latestRun = undefined;
  outcome.replaceChildren();
  if (!reply.problems) watch({ ...reply, state });
  emit("refresh");
}

function labeled(label, control) {
  return el("div", { class: "field" }, el("label", { for: control.id }, label), control);
}

export function testRunPane() {
  if (draft.problems.length)
    return notice("wary", "Fix the problems first: then the draft can run.");
  const ownSchema = root.at("input_schema").value;
  const pythonFunction = chosenFunction(root);
  const schema =
    ownSchema instanceof Map ? parseJson(stringify(ownSchema)) : pythonFunction?.input_schema;
  inputForm = schemaForm(schema, inputForm ? inputForm.value() : page.sample);
  const showsText = !schema || pythonFunction || textInput.value || fileInput.value;
  const form = el(
    "form",
    { class: "card", onsubmit: startRun },
    el(
      "p",
      { class: "subtle" },
      "The draft runs for real, and calls what it names. Callers go on using the released version.",
    ),
    inputForm.element,
    collapsible(
      root,
      "Text and files",
      showsText,
      labeled("Text", textInput),
      labeled("Files", fileInput),
    ),
    el("button", { class: "button primary" }, "Run the draft"),
  );
  return el(
    "div",
    { class: "stack" },
    form,
    warning,
    livePart(isOutdated, outdatedNotice),
    outcome,
  );
}

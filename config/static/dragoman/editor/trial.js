// A test run of the draft, with a form from its input's schema.
import { schemaForm } from "../playground/schema-form.js";
import { fold } from "./controls.js";
import { stringify } from "./data.js";
import { draft, root, tell } from "./draft.js";

const { el, ask } = dragoman;
const POLL = 500;
const outcome = el("div", { class: "stack", "aria-live": "polite" });
const words = el("textarea", { rows: 2, id: "trial-text" });
const files = el("input", { type: "file", multiple: true, id: "trial-files" });
let form, following;

/** The status of each step in the last test run. */
export const trial = { states: undefined };

function report(run, page) {
  const link = (text, kind) => el("a", { class: `button ${kind}`, href: page }, text);
  const head = el("div", { class: "row" }, el("h2", {}, "Run"), el("span", { class: "badge", "data-state": run.state }, run.state), link("Open the run", "small end"));
  const parts = [
    run.waits && el("p", { class: "notice", "data-state": "wary" }, "It waits for a person. Open the run to answer."),
    run.error && el("p", { class: "notice", "data-state": "bad" }, run.error),
    run.text && el("p", {}, run.text),
    run.output && el("pre", { class: "code" }, run.output),
  ];
  outcome.replaceChildren(el("section", { class: "card" }, head, parts.filter(Boolean)));
}

async function follow(started, seen) {
  const run = await ask(started.progress);
  if (following !== started) return;
  const text = JSON.stringify(run);
  if (run.state && text !== seen) {
    trial.states = run.steps;
    report(run, started.page);
    tell("refresh");
  }
  if (!run.ended) setTimeout(follow, run.waits || !run.state ? POLL * 6 : POLL, started, text);
}

async function begin(event) {
  event.preventDefault();
  const data = JSON.stringify(form.value()) ?? "{}";
  const body = new FormData();
  body.set("source", draft.source());
  body.set("text", words.value);
  for (const file of files.files) body.append("files", file);
  if (data !== "{}" || !words.value) body.set("data", data);
  event.submitter.disabled = true;
  const started = await ask("../try/", body);
  event.submitter.disabled = false;
  form.showProblems(started.problems);
  if (!started.problems) follow((following = started));
}

export function trialPane() {
  const schema = root.at("input_schema").value;
  form = schemaForm(schema instanceof Map ? dragoman.exact(stringify(schema)) : undefined, form?.value());
  const about = "The draft runs for real, and calls what it names. Callers go on using the released version.";
  const extra = (label, control) => el("div", { class: "field" }, el("label", { for: control.id }, label), control);
  const card = el(
    "form",
    { class: "card", onsubmit: begin },
    el("p", { class: "subtle" }, about),
    form.element,
    fold(root, "Text and files", !schema || words.value || files.value, extra("Text", words), extra("Files", files)),
    el("button", { class: "button primary" }, "Run the draft"),
  );
  return el("div", { class: "stack" }, card, outcome);
}

// Importing from OpenAPI: list a document's operations, convert the chosen ones, review the bundle.
import { fieldsWithFile, problemNotice, review, show, TIMEOUT_SECONDS } from "./bundle-review.js";

const { byId, el, fetchJson, findAll, notice } = dragoman;

const form = byId("openapi", HTMLFormElement);
const fileInput = byId("document", HTMLInputElement);
const search = byId("search", HTMLInputElement);
const rows = byId("operations");
const notes = byId("notes");
const values = byId("values");

const checkboxes = (selector) =>
  /** @type {HTMLInputElement[]} */ (findAll(`${selector} input:enabled`, rows));

function operationRow({ id, route, summary, recipe, reason }) {
  const checkbox = el("input", { type: "checkbox", value: route, disabled: Boolean(reason) });
  const remark = reason
    ? el("span", { class: "error" }, `Cannot be converted. ${reason}`)
    : el("span", { class: "subtle" }, summary);
  const words = el("span", {}, el("strong", {}, recipe), " ", el("code", {}, route), " ", remark);
  return el("label", { class: "operation", title: id }, checkbox, words);
}

function showCount() {
  const all = checkboxes("label");
  const chosen = all.filter((checkbox) => checkbox.checked).length;
  const refused = rows.childElementCount - all.length;
  const others = refused ? ` ${refused} cannot be converted.` : "";
  byId("count").textContent = `${chosen} of ${all.length} chosen.${others}`;
}

/** What was worked out for other choices no longer holds. */
function clearOutcome() {
  show();
  notes.replaceChildren();
}

/** The server's reply to the form, or null once its problems are shown. */
async function send(action) {
  const fields = await fieldsWithFile(form, fileInput);
  if (!fields) return null;
  fields.set("action", action);
  // One field holds them all, because the server limits the number of fields.
  const chosen = checkboxes("label").filter((checkbox) => checkbox.checked);
  fields.set("operations", chosen.map((checkbox) => checkbox.value).join("\n"));
  for (const name of [...fields.keys()].filter((name) => name.startsWith("env:"))) {
    fields.delete(name); // Only the review needs the secrets.
  }
  show(notice("busy", "Working…"));
  const reply = await fetchJson("", fields, TIMEOUT_SECONDS);
  show(...(reply.problems ?? []).map(problemNotice));
  return reply.problems ? null : reply;
}

async function listOperations() {
  byId("choices").hidden = true;
  rows.replaceChildren();
  values.replaceChildren();
  const file = fileInput.files?.[0];
  const reply = file && (await send("list"));
  if (!reply || file !== fileInput.files?.[0]) return;
  rows.replaceChildren(...reply.operations.map(operationRow));
  search.value = "";
  byId("choices").hidden = false;
  showCount();
}

async function reviewChosen() {
  const reply = await send("convert");
  if (!reply) return;
  notes.replaceChildren(...reply.notes.map((note) => notice("wary", note)));
  const fields = new FormData();
  for (const [name, value] of new FormData(form)) {
    if (name.startsWith("env:")) fields.set(name, value);
  }
  fields.set("bundle", new File([reply.bundle], "bundle.yaml"));
  await review(form.dataset.reviewAt ?? "", fields);
}

function filterRows() {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const row of findAll("label", rows)) {
    const text = `${row.title} ${row.textContent}`.toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
}

function checkShown(isChecked) {
  for (const checkbox of checkboxes("label:not([hidden])")) checkbox.checked = isChecked;
  clearOutcome();
  showCount();
}

fileInput.addEventListener("change", listOperations);
if (fileInput.files?.length) listOperations(); // It was chosen while this script was loading.
search.addEventListener("input", filterRows);
rows.addEventListener("change", showCount);
byId("all").addEventListener("click", () => checkShown(true));
byId("none").addEventListener("click", () => checkShown(false));
form.addEventListener("input", ({ target }) => {
  if (target !== search) clearOutcome();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  reviewChosen();
});

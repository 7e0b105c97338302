// Reviewing a bundle, on a page that has #values and #outcome. The bundle is sent to preview its
// changes, and again to apply them.
const { badge, byId, diff, el, fetchJson, notice } = dragoman;

const ACTION_STATES = { created: "good", removed: "bad", revoked: "bad", changed: "busy" };
const values = byId("values");
export const TIMEOUT_SECONDS = 600; // Applying fetches cards and runs tests.

export function show(...children) {
  byId("outcome").replaceChildren(...children);
}

/** @param {Problem} problem */
export function problemNotice({ line, path, message }) {
  const parts = [line && `line ${line}`, path.join("."), message];
  return notice("bad", parts.filter(Boolean).join(": "));
}

function keptCallerNotice(name) {
  return notice(
    "wary",
    `The caller ${name} is not in the bundle, but stays until its keys are revoked.`,
  );
}

function changeCard({ action, what, lines }) {
  const heading = el(
    "div",
    { class: "row" },
    badge(action, ACTION_STATES[action]),
    el("h2", {}, what),
  );
  return el("section", { class: "card" }, heading, diff(lines));
}

function valueField({ name, field, uses, is_secret }) {
  const attributes = is_secret
    ? { type: "password", autocomplete: "new-password" }
    : { autocomplete: "off", spellcheck: "false" };
  return el(
    "div",
    { class: "field" },
    el("label", { for: field }, name),
    el("input", { id: field, name: field, ...attributes }),
    el("p", { class: "help" }, `It is ${uses.join(", and ")}.`),
  );
}

/** Add a field for each value. The fields that are there already keep what was typed. */
function askFor(missing, changes) {
  const unasked = missing.filter(({ field }) => !document.getElementById(field));
  values.append(...unasked.map(valueField));
  values.hidden = false;
  byId(missing[0].field).focus();
  const names = missing.map(({ name }) => name).join(", ");
  const request = `This account has no value for ${names}. Enter each above, and show the changes again.`;
  show(notice("wary", request), ...changes.map(changeCard));
}

/**
 * @param {string} address of the page that imports a bundle
 * @param {FormData} fields
 */
export async function review(address, fields) {
  show(notice("busy", "Working…"));
  const reply = await fetchJson(address, fields, TIMEOUT_SECONDS);
  const { problems, missing, changes, kept, revision } = reply;
  if (problems) {
    show(...problems.map(problemNotice));
    return;
  }
  if (missing) {
    askFor(missing, changes);
    return;
  }
  const warnings = kept.map(keptCallerNotice);
  if (!changes.length) {
    show(notice("good", "The account is as the bundle says already."), ...warnings);
    return;
  }
  const count = changes.length === 1 ? "1 change" : `${changes.length} changes`;
  if (fields.has("seen")) {
    values.replaceChildren();
    values.hidden = true;
    show(notice("good", `Imported, with ${count}.`), ...warnings);
    return;
  }
  fields.set("seen", revision);
  const lines = changes.map(({ action, what }) => el("li", {}, `The ${what} would be ${action}.`));
  const apply = () => review(address, fields);
  const preview = el(
    "div",
    { class: "notice stack", "data-state": "wary" },
    el("ul", { class: "list" }, lines),
    el("button", { class: "button primary", onclick: apply }, `Apply ${count}`),
  );
  show(preview, ...warnings, ...changes.map(changeCard));
}

/**
 * The form's fields, with a copy of the chosen file, so that Apply imports what was previewed,
 * whatever happens on disk. Null if the file can no longer be read.
 * @param {HTMLFormElement} form
 * @param {HTMLInputElement} fileInput
 */
export async function fieldsWithFile(form, fileInput) {
  const fields = new FormData(form);
  const file = /** @type {File} */ (fields.get(fileInput.name));
  try {
    fields.set(fileInput.name, new File([await file.arrayBuffer()], file.name));
    return fields;
  } catch {
    // A browser may read a file only as it was when it was chosen.
    fileInput.value = "";
    show(notice("wary", `${file.name} has changed since you chose it. Choose it again.`));
    return null;
  }
}

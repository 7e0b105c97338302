// Importing a bundle: the same file is sent twice, for its diff and then to be applied.
const { ask, el } = dragoman;
const form = document.getElementById("import");
const show = (...children) => document.getElementById("outcome").replaceChildren(...children);
const notice = (state, text) => el("p", { class: "notice", "data-state": state }, text);
const STATES = { "+": "good", "-": "bad", "@": "busy", created: "good", removed: "bad", changed: "busy" };

function card({ action, what, diff }) {
  const lines = diff.split("\n").slice(2).map((line) => el("span", { "data-state": STATES[line[0]] ?? "" }, line));
  const heading = el("div", { class: "row" }, el("span", { class: "badge", "data-state": STATES[action] ?? "" }, action), el("h2", {}, what));
  return el("section", { class: "card" }, heading, el("pre", { class: "code diff" }, lines));
}

async function send(fields) {
  show(notice("busy", "Working…"));
  const { problems, changes, revision } = await ask("", fields);
  if (problems) {
    const place = ({ line, path }) => [line && `line ${line}`, path.join(".")].filter(Boolean);
    return show(...problems.map((problem) => notice("bad", [...place(problem), problem.message].join(": "))));
  }
  if (!changes.length) return show(notice("good", "The account is as the bundle says already."));
  const count = `${changes.length} change${changes.length > 1 ? "s" : ""}`;
  if (fields.has("seen")) return show(notice("good", `Imported, with ${count}.`));
  fields.set("seen", revision);
  show(...changes.map(card), el("button", { class: "button primary", onclick: () => send(fields) }, `Apply ${count}`));
}

form.addEventListener("change", () => show());
form.addEventListener("submit", (event) => {
  event.preventDefault();
  send(new FormData(form));
});

// The run page. The address names the selected step, so it can be shared and Back works.
import { composer } from "./composer.js";
import { drawDiagram } from "./diagram.js";
import { pollRun, replaceHtml } from "./polling.js";

const { byId, closestTo, el, fetchJson, pageData } = dragoman;

const page = byId("run");
let drawnDiagramJson = "";
let shownQuestionId;

function stepIn(address) {
  return new URL(address).searchParams.get("step") ?? "";
}

async function selectStep(path) {
  if (path !== stepIn(location.href)) {
    const url = new URL(location.href);
    url.searchParams.set("step", path);
    history.pushState(null, "", url);
  }
  await refresh();
  byId("detail").querySelector("h2")?.scrollIntoView({ block: "nearest" });
}

async function sendAnswer(question, body) {
  body.set("question", question.id);
  const reply = await fetchJson(page.dataset.answer ?? "", body);
  refresh();
  return reply;
}

function showQuestion(question) {
  if (question?.id === shownQuestionId) return;
  shownQuestionId = question?.id;
  const container = byId("question");
  container.hidden = !question;
  container.replaceChildren();
  if (!question) return;
  container.append(
    el("h2", {}, "This run has a question"),
    el("p", { class: "words" }, question.text),
    composer({
      schema: question.schema,
      label: "Answer",
      send: (body) => sendAnswer(question, body),
    }),
  );
}

function showDiagram(diagram) {
  const json = JSON.stringify(diagram);
  if (json === drawnDiagramJson) return;
  drawnDiagramJson = json;
  drawDiagram(byId("diagram"), diagram.workflow, {
    states: diagram.states,
    selected: diagram.selected,
    onSelect: (id) => selectStep(diagram.paths[id]),
  });
}

function showSnapshot({ diagram, panels = {}, question }) {
  for (const [id, html] of Object.entries(panels)) replaceHtml(byId(id), html);
  showQuestion(question);
  showDiagram(diagram);
}

function showError(message) {
  const warning = byId("trouble");
  warning.textContent = `This page may be out of date. ${message}`;
  warning.hidden = !message;
}

function snapshotUrl() {
  return `${page.dataset.live}?step=${encodeURIComponent(stepIn(location.href))}`;
}

const initial = pageData("snapshot");
const refresh = pollRun(snapshotUrl, {
  onUpdate: showSnapshot,
  onError: showError,
  minDelay: 500,
  initial,
});
showSnapshot(initial);

addEventListener("popstate", refresh);
page.addEventListener("click", (event) => {
  const link = closestTo(event, "a[data-go]");
  const opensElsewhere = event.ctrlKey || event.metaKey || event.shiftKey;
  if (!(link instanceof HTMLAnchorElement) || opensElsewhere) return;
  event.preventDefault();
  selectStep(stepIn(link.href));
});
page.addEventListener("submit", (event) => {
  const form = closestTo(event, "form[data-loop]");
  if (!form) return;
  event.preventDefault();
  const index = /** @type {HTMLInputElement} */ (form.querySelector("[name=index]"));
  selectStep(`${form.dataset.loop}/${index.valueAsNumber}`);
});

// The playground. The address lists the conversation's runs, so the conversation survives a reload.
import { composer } from "../runs/composer.js";
import { pollRun, replaceHtml } from "../runs/polling.js";

const { byId, closestTo, el, fetchJson, findAll, pageData } = dragoman;

const NEAR_END_PIXELS = 80;

/** @type {Turn[]} */
const turns = [];
/** The composer of a new turn. It is kept, with what was typed, while a question is answered. */
const messageComposer = composer({ send });
let shownQuestionId;
let skillList = [];

/** One run of the conversation: its messages, and its exchanges if they are inspected. */
class Turn {
  isInspected = false;
  messages = el("div", { class: "stack turn" });
  sentExchanges = el("div", { class: "stack wires" });
  runExchanges = el("div", { class: "stack wires" });
  warning = el("p", { class: "error" });
  /** The id of the question, or "over", at which the run's exchanges were last loaded. */
  loadedStage = "";
  /** @type {{id: string, text: string, schema: any} | null} */
  question = null;

  /** @param {string} runId */
  constructor(runId) {
    this.runId = runId;
    this.url = `${byId("playground").dataset.runs}${encodeURIComponent(runId)}`;
    this.element = el(
      "article",
      {},
      this.messages,
      this.sentExchanges,
      this.runExchanges,
      this.warning,
    );
    this.refresh = pollRun(() => `${this.url}/turn/`, {
      onUpdate: (update) => this.show(update),
      onError: (message) => this.warning.replaceChildren(message),
      minDelay: 150,
    });
    this.messages.addEventListener("click", async (event) => {
      const cancelUrl = closestTo(event, "[data-cancel]")?.dataset.cancel;
      if (!cancelUrl) return;
      await fetchJson(cancelUrl, {});
      this.refresh();
    });
  }

  show(update) {
    const log = byId("turns");
    const pixelsBelow = log.scrollHeight - log.scrollTop - log.clientHeight;
    const staysAtEnd = pixelsBelow < NEAR_END_PIXELS || !this.messages.children.length;
    replaceHtml(this.messages, update.html);
    if (staysAtEnd) log.scrollTop = log.scrollHeight;
    this.question = update.question;
    showComposer();

    const stage = update.is_over ? "over" : update.question?.id;
    if (this.isInspected && stage && stage !== this.loadedStage) {
      this.loadedStage = stage;
      this.loadExchanges();
    }
  }

  async loadExchanges() {
    const reply = await fetchJson(`${this.url}/wire/`, { stage: this.loadedStage });
    if (reply.problems) this.warning.textContent = reply.problems[0].message;
    else replaceHtml(this.runExchanges, reply.wire);
  }
}

function addTurn(runId) {
  const turn = new Turn(runId);
  turns.push(turn);
  byId("turns").append(turn.element);
  byId("anew").hidden = false;
  return turn;
}

function addRunToAddress(runId) {
  const url = new URL(location.href);
  url.searchParams.append("run", runId);
  history.replaceState(null, "", url);
}

function selectedSkill() {
  return skillList[byId("skill", HTMLSelectElement).selectedIndex];
}

/**
 * Start a new turn, or answer a turn's question.
 * @param {FormData} body
 * @param {Turn} [asker]
 */
async function send(body, asker) {
  const previous = asker ?? turns.at(-1);
  body.set("skill", selectedSkill()?.id ?? "");
  if (previous) body.set("previous", previous.runId);
  if (asker?.question) body.set("question", asker.question.id);
  if (document.querySelector("#inspect:checked")) body.set("inspect", "1");
  const reply = await fetchJson(byId("playground").dataset.send ?? "", body);
  if (reply.problems) return reply;

  let turn = asker;
  if (turn) {
    turn.refresh();
  } else {
    turn = addTurn(reply.run);
    addRunToAddress(reply.run);
  }
  turn.isInspected ||= body.has("inspect");
  const exchanges = el("div", { class: "stack" });
  turn.sentExchanges.append(exchanges);
  replaceHtml(exchanges, reply.wire);
  return reply;
}

/** Several turns may wait for an answer. The one on show stays, and otherwise the oldest is first. */
function showComposer() {
  const askers = turns.filter((turn) => turn.question);
  const asker = askers.find((turn) => turn.question?.id === shownQuestionId) ?? askers[0];
  const question = asker?.question;
  const container = byId("composer");
  if (question?.id === shownQuestionId && container.children.length) return;
  shownQuestionId = question?.id;
  const focused = document.activeElement;
  const takesFocus = container.contains(focused) || focused === document.body;
  byId("skill", HTMLSelectElement).disabled = Boolean(question);
  if (question) {
    container.replaceChildren(
      el(
        "p",
        { class: "notice words", "data-state": "waiting" },
        question.text || "More is needed.",
      ),
      composer({ schema: question.schema, label: "Answer", send: (body) => send(body, asker) }),
    );
  } else {
    container.replaceChildren(messageComposer);
  }
  if (takesFocus) {
    const controls = findAll("textarea, input, select", container);
    controls.find((control) => control.offsetParent)?.focus();
  }
}

function showSelectedSkill() {
  const skill = selectedSkill();
  byId("about-skill").textContent = skill?.description ?? "";
  messageComposer.showSkill(skill);
}

function start() {
  skillList = pageData("skill-list");
  const query = new URLSearchParams(location.search);
  const skills = byId("skill", HTMLSelectElement);
  for (const { id } of skillList) {
    skills.append(el("option", { selected: id === query.get("skill") }, id));
  }
  if (!skills.required) skills.append(el("option", {}, "Let the agent choose"));
  skills.addEventListener("change", showSelectedSkill);

  const target = byId("target", HTMLSelectElement);
  target.addEventListener("change", () => location.assign(`?${target.value}`));
  showSelectedSkill();
  byId("composer").append(messageComposer);
  query.getAll("run").forEach(addTurn);
}

// The page has no playground until a target is chosen.
if (document.getElementById("playground")) start();

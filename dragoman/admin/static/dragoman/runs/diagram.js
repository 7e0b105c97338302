// A workflow's steps as a flow diagram. The steps may be half-written, so they may have any shape.
import { findKind, KINDS } from "../kinds.js";

/**
 * @typedef {import("../kinds.js").Kind} Kind
 *
 * @typedef {object} Options The keys of `states` and `problems` are step ids.
 * @property {Record<string, {state?: string, note?: string}>} [states]
 * @property {Record<string, string[]>} [problems]
 * @property {string[]} [untested] the ids of the steps that no test reaches
 * @property {string} [selected] the id of the selected step
 * @property {(id: string) => void} [onSelect]
 */

const { el, findAll, icon } = dragoman;

const MAX_TEXT_LENGTH = 300;
const WHOLE_EXPRESSION = /^\s*\{\{((?:(?!\}\}).)*)\}\}\s*$/s;
export const UNKNOWN_KIND = { label: "Step", icon: "help", color: "gray" };
const STATE_ICONS = {
  completed: "check_circle",
  failed: "cancel",
  running: "progress_activity",
  waiting: "hourglass_top",
  skipped: "redo",
  canceled: "do_not_disturb_on",
  undoing: "history",
  undone: "undo",
};

const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const asList = (value) => (Array.isArray(value) ? value : []);
const asObject = (value) => (isObject(value) ? value : {});
const ownValue = (table, key) => (table && Object.hasOwn(table, key) ? table[key] : undefined);
const isAlwaysTrue = (condition) => (condition ?? true) === true;
const countOf = (count, singular, plural) => `${count} ${count === 1 ? singular : plural}`;

/** A value as one short line. An expression loses its braces. */
function brief(value) {
  if (value === null || value === undefined) return "";
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return text.slice(0, MAX_TEXT_LENGTH).replace(WHOLE_EXPRESSION, "$1").trim();
}

function label(text) {
  const shortened = text.replace(/\bsteps\.(\w+)\.output\b/g, "$1");
  return el("span", { class: "flow-label", title: text }, shortened);
}

/** @param {{title: string, steps: any}[]} lanes */
function sideBySide(lanes, options) {
  const columns = lanes.map(({ title, steps }) =>
    el(
      "div",
      { class: "flow-lane", role: "group", "aria-label": title },
      label(title),
      stepList(steps, options),
    ),
  );
  return lanes.length > 0 && el("div", { class: "flow-lanes" }, columns);
}

function caseLane(switchCase) {
  const title = isAlwaysTrue(switchCase?.when) ? "otherwise" : brief(switchCase.when) || "when…";
  return { title, steps: switchCase?.steps };
}

/** How each way of nesting steps is summarized and drawn, given the value under the kind's key. */
const NESTINGS = {
  branches: {
    summary: (value) => countOf(Object.keys(asObject(value)).length, "branch", "branches"),
    draw(value, options) {
      const lanes = Object.entries(asObject(value)).map(([title, steps]) => ({ title, steps }));
      return sideBySide(lanes, options);
    },
  },
  cases: {
    summary: (value) => countOf(asList(value).length, "case", "cases"),
    draw(value, options) {
      const lanes = asList(value).map(caseLane);
      if (lanes.length && lanes.at(-1)?.title !== "otherwise") {
        lanes.push({ title: "otherwise", steps: [] });
      }
      return sideBySide(lanes, options);
    },
  },
  loop: {
    summary: () => "",
    draw(value, options) {
      const title = `each ${brief(value?.as) || "item"}`;
      return el("div", { class: "flow-loop" }, label(title), stepList(value?.steps, options));
    },
  },
  rounds: {
    summary: (value) => `until ${brief(value?.until) || "…"}`,
    draw(value, options) {
      const steps = stepList(value?.steps, options);
      const closing = label(NESTINGS.rounds.summary(value));
      return el("div", { class: "flow-loop" }, label("each round"), steps, closing);
    },
  },
};

/**
 * The values that say most about a step, as short texts. An object is shown by its keys.
 * @param {Record<string, any>} step
 * @param {Kind | undefined} kind
 */
export function summaryOf(step, kind) {
  if (!kind) return [];
  const texts = kind.summary.map((path) => {
    const value = path.reduce((parent, key) => parent?.[key], step);
    return Object.keys(asObject(value)).join(", ") || brief(value);
  });
  if (kind.nesting) texts.push(NESTINGS[kind.nesting].summary(step[kind.key]));
  return texts.filter(Boolean);
}

/**
 * @param {Record<string, any>} step
 * @param {Kind | undefined} kind
 * @param {Options} options
 */
function stepButton(step, kind, { states, problems, untested, selected, onSelect }) {
  const appearance = kind ?? UNKNOWN_KIND;
  const id = String(step.id ?? "");
  const name = id || "unnamed";
  const isUntested = untested?.includes(id) ?? false;
  const { state, note } = ownValue(states, id) ?? { note: isUntested && "no test" };
  const messages = ownValue(problems, id) ?? [];
  const hasProblem = messages.length > 0;

  const description = brief(step.description);
  const summary = kind ? summaryOf(step, kind) : ["of no kind yet"];
  const details = [appearance.label, ...summary].join(" · ");
  // Several values leave no room for the kind's label, which the icon stands for.
  const caption = description || (summary.length > 1 ? summary.join(" · ") : details);
  const runState = state ?? (states ? "pending" : null);
  const stateIcon = hasProblem ? "error" : STATE_ICONS[state];
  const spoken = [state, hasProblem && "has a problem"].filter(Boolean).join(", ");
  return el(
    "button",
    {
      type: "button",
      class: "flow-node",
      title: [description, details, ...messages].filter(Boolean).join("\n"),
      "data-step": id,
      "data-untested": isUntested,
      "data-color": appearance.color,
      "data-state": hasProblem ? "bad" : runState,
      "aria-pressed": String(selected === id),
      onclick: () => onSelect?.(id),
    },
    icon(appearance.icon, "flow-icon"),
    el("span", { class: "flow-words" }, el("strong", {}, name), el("small", {}, caption)),
    note ? el("span", { class: "flow-note" }, note) : null,
    stateIcon && icon(stateIcon, "flow-mark"),
    spoken ? el("span", { class: "sr-only" }, spoken) : null,
  );
}

/** The steps that undo a step stand beside the line, since a run that succeeds passes them by. */
function undoBranch(step, options) {
  if (!asList(step.undo).length) return null;
  const title = `undo ${brief(step.id)}`;
  const steps = stepList(step.undo, options);
  const branch = el("div", { role: "group", "aria-label": title }, label(title), steps);
  return el("div", { class: "flow-undo" }, branch);
}

function stepItem(step, options) {
  const kind = findKind(KINDS.step, (key) => step[key]);
  return el(
    "li",
    { class: "flow-step" },
    !isAlwaysTrue(step.if) && label(`if ${brief(step.if)}`),
    stepButton(step, kind, options),
    kind?.nesting && NESTINGS[kind.nesting].draw(step[kind.key], options),
    undoBranch(step, options),
  );
}

function stepList(steps, options) {
  const listItems = asList(steps).map((step) => stepItem(asObject(step), options));
  return el("ol", { class: "flow-list" }, listItems);
}

function flow(start, steps, end, options) {
  const terminal = (text) => el("span", { class: "flow-end" }, text);
  return el("div", { class: "flow" }, terminal(start), stepList(steps, options), terminal(end));
}

function moveFocusWithArrows(event) {
  const offset = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!offset) return;
  const buttons = findAll(".flow-node", event.currentTarget);
  const next = buttons[buttons.indexOf(event.target) + offset];
  if (!next) return;
  event.preventDefault();
  next.focus();
}

/**
 * Draw a workflow in place of what the container held. Focus and scrolling stay as they were.
 * @param {HTMLElement} container
 * @param {{steps: any, on_failure?: any}} workflow
 * @param {Options} [options]
 */
export function drawDiagram(container, { steps, on_failure }, options = {}) {
  const focused = findAll(".flow-node", container).find((node) => node === document.activeElement);
  const isFirstDrawing = !container.querySelector(".flow");
  container.classList.add("diagram");
  container.replaceChildren(
    el(
      "div",
      { class: "flows", onkeydown: moveFocusWithArrows },
      flow("Start", steps, "End", options),
      asList(on_failure).length > 0 && flow("If the run fails", on_failure, "Failed", options),
    ),
  );
  if (isFirstDrawing) container.scrollLeft = (container.scrollWidth - container.clientWidth) / 2;
  if (focused) {
    const isSameStep = (node) => node.dataset.step === focused.dataset.step;
    findAll(".flow-node", container).find(isSameStep)?.focus({ preventScroll: true });
  }
}

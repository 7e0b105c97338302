// A workflow: its input, its steps and its output, beside their diagram.
import { drawDiagram } from "../runs/diagram.js";
import { bindToPlace } from "./bindings.js";
import { cardHeading, helpText, isOpen } from "./controls.js";
import { asText, child, items, keys, pathKey, startsWith, toPlain } from "./data.js";
import { draft, root } from "./draft.js";
import { schemaField } from "./schema.js";
import { descriptionFields, outputFields } from "./sections.js";
import { policyFields } from "./step-forms.js";
import { stepList } from "./steps.js";
import { allSteps, FAILURE_LIST } from "./tree.js";

/** @typedef {import("./data.js").Path} Path */

const { el, findAll } = dragoman;

const keyList = (...path) => keys(root.at(...path).value).join(", ");

/**
 * The cards that are not steps. `rootKeys` are the keys of the definition that each one holds, and
 * `lane` gives a list of steps that shows even while the card is closed.
 * @type {Record<string, {title: string, icon: string, rootKeys: string[], summary: () => string,
 *   fields: () => any, lane?: (place: import("./draft.js").Place) => any}>}
 */
const CARDS = {
  input_schema: {
    title: "Input",
    icon: "input",
    rootKeys: ["input_schema", "description", "examples", "tags"],
    summary: () => keyList("input_schema", "properties") || "What a caller sends",
    fields: () => [schemaField(root.at("input_schema"), "Input"), descriptionFields()],
  },
  output: {
    title: "Output",
    icon: "output",
    rootKeys: ["output", "output_schema", "text", "files"],
    summary: () =>
      keyList("output") || asText(root.at("output").value) || "What the last step gives",
    fields: () => outputFields("With none, it is what the last step gives."),
  },
  on_failure: {
    title: "If the run fails",
    icon: "report",
    rootKeys: ["on_failure"],
    summary: () => "Steps that run last, such as to tell someone",
    fields: () =>
      helpText(
        "They run after any undoing, and can read error.code, error.message and error.step. " +
          "The run still fails. They do not run after a cancel.",
      ),
    lane(place) {
      if (!isOpen(place) && !items(place.value).length) return null;
      const steps = stepList(place, () => FAILURE_LIST.name);
      return el("div", { class: "lane", "data-state": "bad" }, steps);
    },
  },
  defaults: {
    title: "Defaults",
    icon: "settings",
    rootKeys: ["defaults"],
    summary: () => keyList("defaults") || "Timeout, retries and error policy of every step",
    fields: () => [
      helpText("A step may set its own."),
      policyFields(root.at("defaults").optional()),
    ],
  },
};

/** What the diagram shows. A large one is slow to draw, so it is drawn only when this changes. */
let drawn = {};

/** @param {string} name */
function card(name) {
  const { title, icon, rootKeys, summary, fields, lane } = CARDS[name];
  const place = root.at(name);
  const element = el(
    "div",
    { class: "box", "data-open": isOpen(place) },
    el(
      "div",
      { class: "top" },
      cardHeading(place, icon, () => ({ title, summary: summary() })),
    ),
    isOpen(place) && el("div", { class: "form stack" }, fields()),
    lane?.(place),
  );
  return bindToPlace(place, element, { rootKeys, rebuild: () => card(name) });
}

export function workflowPane() {
  return el(
    "div",
    { class: "cards" },
    card("input_schema"),
    stepList(root.at("steps")),
    card("output"),
    card("on_failure"),
    card("defaults"),
  );
}

const innermostStep = (steps, path) => steps.findLast((step) => startsWith(path, step.path));

/**
 * @param {Path} path
 * @returns {Path | null} the path of the card that holds it
 */
export function cardHolding(path) {
  const step = innermostStep(allSteps(draft.state.data), path);
  if (step) return step.path;
  if (path[0] === "tests") return path.length > 1 ? path.slice(0, 2) : null;
  const name = Object.keys(CARDS).find((key) => CARDS[key].rootKeys.includes(String(path[0])));
  return name ? [name] : null;
}

function problemsByStepId(steps) {
  const messages = Object.create(null); // A step may have any id, such as "constructor".
  for (const { path, message } of draft.problems) {
    const step = innermostStep(steps, path);
    if (!step) continue;
    const id = asText(step.id);
    messages[id] ??= [];
    messages[id].push(message);
  }
  return messages;
}

/** Scroll only the container, if need be, so that the node is in its middle. */
function scrollToNode(container, node) {
  const box = node.getBoundingClientRect();
  const frame = container.getBoundingClientRect();
  if (box.top < frame.top || box.bottom > frame.bottom) {
    container.scrollTop += box.top - frame.top - frame.height / 2;
  }
  if (box.left < frame.left || box.right > frame.right) {
    container.scrollLeft += box.left - frame.left - (frame.width - box.width) / 2;
  }
}

function markSelected(container, id) {
  const nodes = findAll("[data-step]", container);
  for (const node of nodes) node.ariaPressed = String(node.dataset.step === id);
  const selected = nodes.find((node) => node.dataset.step === id);
  if (selected) scrollToNode(container, selected);
}

/**
 * @param {HTMLElement} container
 * @param {Pick<import("../runs/diagram.js").Options, "states" | "untested">} marks
 * @param {(path: Path) => void} onSelectPath
 */
export function updateDiagram(container, { states, untested }, onSelectPath) {
  const steps = allSteps(draft.state.data);
  const problems = problemsByStepId(steps);
  const openStep = steps.find(({ path }) => pathKey(path) === pathKey(draft.openCard));
  const selected = openStep && asText(openStep.id);
  function onSelect(id) {
    const step = allSteps(draft.state.data).find((candidate) => asText(candidate.id) === id);
    if (step) onSelectPath(step.path);
  }

  const previous = drawn;
  drawn = {
    steps: child(draft.state.data, "steps") ?? null,
    onFailure: child(draft.state.data, "on_failure") ?? null,
    states,
    remarks: JSON.stringify([problems, untested]),
    selected,
  };
  if (["steps", "onFailure", "states", "remarks"].some((key) => drawn[key] !== previous[key])) {
    const workflow = { steps: toPlain(drawn.steps), on_failure: toPlain(drawn.onFailure) };
    drawDiagram(container, workflow, { states, untested, problems, selected, onSelect });
  }
  if (selected !== previous.selected) markSelected(container, selected);
}

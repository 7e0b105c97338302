// The steps as nested cards, of which one at a time is open.
import { KINDS } from "../kinds.js";
import { summaryOf, UNKNOWN_KIND } from "../runs/diagram.js";
import { bindToPlace, keepUpdated } from "./bindings.js";
import {
  button,
  cardHeading,
  conditionField,
  field,
  helpText,
  iconButton,
  isOpen,
  keyBox,
} from "./controls.js";
import {
  asText,
  child,
  items,
  keys,
  parse,
  startsWith,
  toMap,
  toPlain,
  unusedName,
} from "./data.js";
import { draft, isReadOnly, root, setData } from "./draft.js";
import { pick } from "./picker.js";
import { stepForm } from "./step-forms.js";
import {
  allSteps,
  copyStep,
  FAILURE_LIST,
  innerLists,
  isCompensation,
  MAIN_LIST,
  moveStep,
  stepIds,
  stepKind,
  undoList,
  withoutStep,
  withStepInserted,
} from "./tree.js";

/**
 * @typedef {import("./data.js").Path} Path
 * @typedef {import("./draft.js").Place} Place
 */

const { el, icon } = dragoman;

/** @type {Path | null} */
let draggedPath = null;

function insert(path, step) {
  const data = withStepInserted(draft.state.data, path, step);
  setData(data, { openCard: path, focus: [...path, "id"] });
}

async function addStep(path, anchor) {
  // A group is listed once, wherever in the server's table its kinds are.
  const grouped = [...Map.groupBy(KINDS.step, (kind) => kind.group).values()].flat();
  const palette = grouped.map((kind) => ({ ...kind, title: kind.label, note: kind.help }));
  const kind = await pick(anchor, "Search the kinds of step", palette);
  if (!kind) return;
  const id = unusedName(kind.id_prefix || kind.key, stepIds(draft.state.data));
  insert(path, toMap({ id, [kind.key]: parse(kind.initial_json) }));
}

function move(from, to) {
  const { data, path } = moveStep(draft.state.data, from, to);
  setData(data, { openCard: path });
}

/** The positions in a list of steps, as items for the picker. */
function positionsIn({ path, name }) {
  const ids = items(root.at(...path).value).map((step) => asText(child(step, "id")));
  const titles = [`Start of ${name}`, ...ids.map((id) => `After ${id}`)];
  return titles.map((title, index) => ({
    title,
    group: name,
    icon: "subdirectory_arrow_right",
    path: [...path, index],
  }));
}

async function pickDestination(from, anchor) {
  const lists = [MAIN_LIST];
  const undoLists = [];
  for (const { step, path } of allSteps(draft.state.data)) {
    if (startsWith(path, from)) continue; // A step cannot move into itself.
    const fromRoot = (list) => ({ path: [...path, ...list.path], name: list.name });
    lists.push(...innerLists(step).map(fromRoot));
    if (!isCompensation(path)) undoLists.push(fromRoot(undoList(step)));
  }
  const positions = [...lists, FAILURE_LIST, ...undoLists].flatMap(positionsIn);
  const position = await pick(anchor, "Search the places", positions);
  if (position) move(from, position.path);
}

/** @param {Place} place */
function stepButtons(place) {
  const path = place.path;
  const index = place.key;
  const isLast = index === items(place.parent?.value).length - 1;
  const offsetPath = (offset) => path.with(-1, index + offset);
  const duplicate = () => insert(offsetPath(1), copyStep(draft.state.data, place.value));
  function remove() {
    const data = withoutStep(draft.state.data, path);
    setData(data, { openCard: null, focus: path.slice(0, -1) });
  }
  return el(
    "span",
    { class: "tools" },
    iconButton("arrow_upward", "Move up", () => move(path, offsetPath(-1)), index === 0),
    iconButton("arrow_downward", "Move down", () => move(path, offsetPath(2)), isLast),
    iconButton("move_down", "Move to…", (event) => pickDestination(path, event.currentTarget)),
    iconButton("content_copy", "Duplicate", duplicate),
    iconButton("delete", "Remove this step", remove),
  );
}

/**
 * The room before a step, or at the end of a list, where a step is added or dropped.
 * @param {Place} list
 * @param {() => string} listName
 */
function gap(list, index, listName) {
  if (isReadOnly) return null;
  const isLast = index === items(list.value).length;
  const path = () => [...list.path, index];
  const addButton = el("button", { type: "button", onclick: () => addStep(path(), addButton) });
  if (isLast) {
    addButton.className = "button small";
    addButton.textContent = "+ Add step";
    keepUpdated(addButton, () => addButton.setAttribute("aria-label", `Add step to ${listName()}`));
  } else {
    addButton.className = "between";
    addButton.textContent = "+";
    addButton.tabIndex = -1;
    addButton.title = "Add a step here";
    addButton.ariaLabel = "Add a step here";
  }
  const element = el("li", { class: isLast ? "gap last" : "gap" }, addButton);
  element.addEventListener("dragover", (event) => {
    if (!draggedPath || startsWith(list.path, draggedPath)) return;
    event.preventDefault();
    element.classList.add("over");
  });
  element.addEventListener("dragleave", () => element.classList.remove("over"));
  element.addEventListener("drop", (event) => {
    event.preventDefault();
    move(draggedPath, path());
  });
  return element;
}

const laneLabel = (text) => el("code", {}, text);

/** @param {Place} branch */
function branchHeading(branch) {
  return el(
    "div",
    { class: "lane-head" },
    field(branch, "Branch", keyBox(branch, "Branch name")),
    iconButton("delete", "Remove this branch", () => branch.set(undefined)),
  );
}

/** @param {Place} branches */
function addBranch(branches) {
  const branch = branches.at(unusedName("branch", keys(branches.value)));
  branch.set([], { focus: branch.path });
}

/** @param {Place} cases */
function caseHeading(cases, index) {
  const isLast = index === items(cases.value).length - 1;
  const options = isLast
    ? { placeholder: "Otherwise" }
    : { placeholder: "Such as input.total > 1000", emptyValue: "" };
  function swapWithPrevious() {
    const all = cases.value;
    cases.set(all.toSpliced(index - 1, 2, all[index], all[index - 1]));
  }
  return el(
    "div",
    { class: "lane-head" },
    conditionField(cases.at(index, "when"), `Case ${index + 1}: when`, options),
    index > 0 && iconButton("arrow_upward", "Try this case earlier", swapWithPrevious),
    iconButton("delete", "Remove this case", () => cases.at(index).set(undefined)),
  );
}

/** @param {Place} cases */
function addCase(cases) {
  const all = items(cases.value);
  const endsWithDefault = all.length > 0 && child(all.at(-1), "when") === undefined;
  const index = endsWithDefault ? all.length - 1 : all.length;
  const newCase = toMap({ when: "", steps: [] });
  cases.set(all.toSpliced(index, 0, newCase), { focus: [...cases.path, index, "when"] });
}

const SINGLE_LIST = { label: () => null, heading: () => null, addButton: () => null };

/**
 * How each way of nesting steps is edited. `parent` is the place under the kind's key, and `list`
 * is the place of one list of steps in it.
 */
const NESTINGS = {
  branches: {
    label: (_parent, list) => laneLabel(list.key),
    heading: (_parent, list) => branchHeading(list),
    addButton: (parent) => button("+ Add branch", () => addBranch(parent)),
  },
  cases: {
    label: (_parent, list) => laneLabel(asText(child(list.parent.value, "when")) || "otherwise"),
    heading: (parent, list) => caseHeading(parent, list.parent.key),
    addButton: (parent) => button("+ Add case", () => addCase(parent)),
  },
  loop: SINGLE_LIST,
  rounds: SINGLE_LIST,
};

/**
 * The lists of steps inside a step, each under its heading.
 * @param {Place} place
 * @param {import("../kinds.js").Kind | undefined} kind
 */
function lanes(place, kind) {
  if (!kind?.nesting) return null;
  const nesting = NESTINGS[kind.nesting];
  const parent = place.at(kind.key);
  const isEditing = isOpen(place) && !isReadOnly;
  const elements = innerLists(place.value).map(({ path }, index) => {
    const list = place.at(...path);
    const heading = isEditing ? nesting.heading(parent, list) : nesting.label(parent, list);
    const listName = () => innerLists(place.value)[index]?.name;
    return el("div", { class: "lane" }, heading, stepList(list, listName));
  });
  const addButton = isEditing && nesting.addButton(parent);
  return [elements, addButton && el("div", { class: "lane-adder" }, addButton)];
}

/**
 * The steps that undo a step. While it has none, its open card has only a button that adds one.
 * @param {Place} place
 */
function undoLane(place) {
  const list = place.at("undo");
  if (items(list.value).length) {
    const help =
      isOpen(place) &&
      helpText("These run if this step has completed, and the run then fails or is canceled.");
    const steps = stepList(list, () => undoList(place.value).name);
    return el("div", { class: "lane", "data-state": "wary" }, laneLabel("to undo it"), help, steps);
  }
  if (!isOpen(place) || isReadOnly || isCompensation(place.path)) return null;
  const add = (event) => addStep([...list.path, 0], event.currentTarget);
  return el("div", { class: "lane-adder" }, button("+ Add undo step", add));
}

function describeStep(value, kind) {
  const step = toPlain(value) ?? {};
  const { label } = kind ?? UNKNOWN_KIND;
  const kindText = step.if === undefined ? label : `${label}, on a condition`;
  const details = step.description ? [step.description] : summaryOf(step, kind);
  return {
    title: asText(child(value, "id")) || "unnamed",
    summary: [kindText, ...details].join(" · "),
  };
}

/** @param {Place} place */
function stepCard(place) {
  const kind = stepKind(place.value);
  const appearance = kind ?? UNKNOWN_KIND;

  // Every card is asked after each change, and describing a step converts all that is inside it.
  let describedValue = place.value;
  let description = describeStep(describedValue, kind);
  function describe() {
    if (describedValue !== place.value) {
      describedValue = place.value;
      description = describeStep(describedValue, kind);
    }
    return description;
  }

  const top = el(
    "div",
    { class: "top", draggable: String(!isReadOnly) },
    !isReadOnly && el("span", { class: "grip" }, icon("drag_indicator")),
    cardHeading(place, appearance.icon, describe),
    isOpen(place) && stepButtons(place),
  );
  top.addEventListener("dragstart", (event) => {
    draggedPath = place.path;
    event.dataTransfer?.setData("text/plain", describe().title);
  });
  top.addEventListener("dragend", () => {
    draggedPath = null;
  });

  const problemList = el("div");
  const element = el(
    "li",
    { class: "box", "data-color": appearance.color, "data-open": isOpen(place) },
    top,
    problemList,
    isOpen(place) && el("div", { class: "form stack" }, stepForm(place, kind)),
    lanes(place, kind),
    undoLane(place),
  );
  return bindToPlace(place, element, { problemList, rebuild: () => stepCard(place) });
}

/**
 * @param {Place} place
 * @param {() => string} [listName] a function, since the step that holds the list may be renamed
 * @returns {HTMLElement}
 */
export function stepList(place, listName = () => MAIN_LIST.name) {
  const steps = items(place.value);
  const cards = steps.map((_step, index) => [
    gap(place, index, listName),
    stepCard(place.at(index)),
  ]);
  const list = el("ol", { class: "steps" }, cards, gap(place, steps.length, listName));
  return bindToPlace(place, el("div", {}, list));
}

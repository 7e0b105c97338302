// The tools of a prompt recipe.
import { bindToPlace } from "./bindings.js";
import { button, checkbox, choiceField, field, iconButton } from "./controls.js";
import { child, items, toMap } from "./data.js";
import {
  agentAndSkillFields,
  findByName,
  nameChoices,
  ON_INPUT_LABELS,
  serverAndToolFields,
  targets,
} from "./targets.js";

/**
 * @typedef {import("./draft.js").Place} Place
 * @typedef {import("./controls.js").Choices} Choices
 */

const { el } = dragoman;

/** @type {Choices} */
const ON_INPUT_CHOICES = [
  [undefined, "Ask the caller in a chat, or else the inbox"],
  ["caller", ON_INPUT_LABELS.caller],
  ["inbox", ON_INPUT_LABELS.inbox],
  ["fail", "Fail the tool call"],
];

/**
 * @param {Place} place of the name
 * @param {"recipe" | "workflow"} kind
 */
function definitionField(place, kind) {
  const label = kind === "recipe" ? "Recipe" : "Workflow";
  const help = findByName(targets[kind], place.value)?.description;
  return choiceField(place, label, nameChoices(targets[kind]), { help });
}

/** @param {string} name of a tool that is given by its name alone */
const kindOfName = (name) => (findByName(targets.workflow, name) ? "workflow" : "recipe");

/** @param {Place} tool */
function targetFields(tool) {
  if (!(tool.value instanceof Map)) return definitionField(tool, kindOfName(tool.value));
  const has = (key) => child(tool.value, key) !== undefined;
  const onInput = (label) => choiceField(tool.at("on_input"), label, ON_INPUT_CHOICES);
  if (has("recipe")) return definitionField(tool.at("recipe"), "recipe");
  if (has("workflow")) return definitionField(tool.at("workflow"), "workflow");
  if (has("mcp")) {
    const options = { mayChooseAll: true };
    return [serverAndToolFields(tool, options), onInput("If the tool asks a question")];
  }
  return [agentAndSkillFields(tool), onInput("If the agent asks a question")];
}

/** @param {Place} tool */
function approvalField(tool) {
  function setApproval(isChecked) {
    if (tool.value instanceof Map) tool.update({ approval: isChecked || undefined });
    else tool.set(toMap({ [kindOfName(tool.value)]: tool.value, approval: true }));
  }
  const isChecked = Boolean(child(tool.value, "approval"));
  return checkbox(isChecked, "A person approves each call", setApproval);
}

/** @param {Place} tool */
function toolRow(tool) {
  const element = el(
    "div",
    { class: "lane-head" },
    el("div", { class: "field" }, targetFields(tool), approvalField(tool)),
    iconButton("close", "Remove this tool", () => tool.set(undefined)),
  );
  return bindToPlace(tool, element);
}

/** @param {Place} place of the list */
export function toolsField(place) {
  function add(tool) {
    const tools = items(place.value);
    place.set([...tools, tool], { focus: [...place.path, tools.length] });
  }
  const rows = items(place.value).map((_tool, index) => toolRow(place.at(index)));
  const buttons = el(
    "div",
    { class: "row" },
    button("+ Recipe", () => add(""), "Add a recipe as a tool"),
    button("+ Workflow", () => add(toMap({ workflow: "" })), "Add a workflow as a tool"),
    button("+ Agent", () => add(toMap({ agent: "" })), "Add an agent as a tool"),
    button("+ MCP server", () => add(toMap({ mcp: "" })), "Add an MCP server's tools"),
  );
  return field(place, "Tools", [rows, buttons], "The model may call these before it answers.");
}

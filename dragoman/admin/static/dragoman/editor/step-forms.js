// The form of a step: the fields that all steps have, and the custom forms of some kinds.
import {
  choiceField,
  collapsible,
  conditionField,
  field,
  fieldRow,
  helpText,
  literalField,
  nameBox,
  selectBox,
  textField,
} from "./controls.js";
import { child, toMap } from "./data.js";
import { kindForm } from "./kind-forms.js";
import {
  agentAndSkillFields,
  chosenSkill,
  chosenTool,
  findByName,
  nameChoices,
  ON_INPUT_LABELS,
  serverAndToolFields,
  targets,
} from "./targets.js";
import { stepIds, withStepRenamed } from "./tree.js";
import { valueField } from "./values.js";

/**
 * @typedef {import("./draft.js").Place} Place
 * @typedef {import("./controls.js").Choices} Choices
 */

const { el } = dragoman;

const STEP_ID = /^[A-Za-z]\w{0,63}$/;
/** @type {Choices} */
const ON_INPUT_CHOICES = [
  [undefined, ON_INPUT_LABELS.inbox],
  ["caller", ON_INPUT_LABELS.caller],
  ["fail", ON_INPUT_LABELS.fail],
];
/** @type {Choices} */
const CONVERSATION_CHOICES = [
  [undefined, "Continue this step's earlier one"],
  [false, "Always start a new one"],
  ["", "Continue the one that I name"],
];
/** @type {Choices} */
const WAIT_CHOICES = [
  [false, "For a while"],
  [true, "Until a time"],
];

const hasAnyKey = (place, ...keys) => keys.some((key) => child(place.value, key) !== undefined);

function idRefusal(data, id) {
  if (stepIds(data).includes(id)) return "is taken";
  return STEP_ID.test(id) ? "" : "is not a letter followed by up to 63 letters, digits or _";
}

/** @param {Place} place */
function idField(place) {
  const idPlace = place.at("id");
  const withRenamed = (data, _oldId, newId) => withStepRenamed(data, place.path, newId);
  const currentName = () => idPlace.value;
  const box = nameBox("Step id", { currentName, refusal: idRefusal, withRenamed });
  return field(idPlace, "Step id", box);
}

/** @param {Place} place */
function inputField(place, target) {
  const expects = target?.expects;
  const hasNoSchema = expects && !expects.placeholder && !expects.fields.length;
  const help = hasNoSchema ? "It does not say what it expects. Send fields, text or both." : "";
  return valueField(place.at("input"), "Input", { expects, help });
}

/** @param {Place} place */
function textAndFileFields(place) {
  return [
    textField(place.at("text"), "Text to send", { picker: "text", lines: 2 }),
    valueField(place.at("files"), "Files to send", {
      initialType: "",
      expects: { placeholder: "{{ message.files }}" },
    }),
  ];
}

/** @param {Place} place of `context`, which is absent, false or an expression */
function conversationField(place) {
  const isNamed = typeof place.value === "string";
  const chosen = isNamed ? "" : (place.value ?? undefined);
  const menu = selectBox(chosen, "Conversation", CONVERSATION_CHOICES, (value) => place.set(value));
  if (!isNamed) {
    const help =
      "Within one conversation with your caller, the agent can remember its earlier turns.";
    return field(place, "Conversation", menu, help);
  }
  return [
    el("div", { class: "field" }, el("label", {}, "Conversation"), menu),
    textField(place, "Conversation to continue", {
      picker: "text",
      emptyValue: "",
      help: "Such as the context of an earlier step with this agent.",
    }),
  ];
}

/** @param {Place} place */
function agentForm(place) {
  const agentFields = agentAndSkillFields(place);
  if (!child(place.value, "agent")) return agentFields;
  return [
    agentFields,
    inputField(place, chosenSkill(place)),
    collapsible(
      place,
      "Text, files and conversation",
      hasAnyKey(place, "text", "files", "on_input", "context", "metadata"),
      textAndFileFields(place),
      choiceField(place.at("on_input"), "If the agent asks a question", ON_INPUT_CHOICES),
      conversationField(place.at("context")),
      valueField(place.at("metadata"), "Metadata", {
        help: "Sent with the message, for the agent or its extensions.",
      }),
    ),
  ];
}

/** @param {Place} place */
function mcpForm(place) {
  const toolFields = serverAndToolFields(place);
  if (!child(place.value, "tool")) return toolFields;
  return [
    toolFields,
    valueField(place.at("input"), "Input", { expects: chosenTool(place)?.expects }),
    choiceField(place.at("on_input"), "If the tool asks a question", ON_INPUT_CHOICES),
  ];
}

/**
 * @param {Place} place
 * @param {"recipe" | "workflow"} key
 */
function definitionForm(place, key, label) {
  const released = targets[key];
  const name = child(place.value, key);
  const target = findByName(released, name);
  const help = released.length ? target?.description : `No ${key} is released yet.`;
  const nameField = choiceField(place.at(key), label, nameChoices(released), { help });
  if (!name) return nameField;
  return [
    nameField,
    inputField(place, target),
    collapsible(
      place,
      "Text and files",
      hasAnyKey(place, "text", "files"),
      textAndFileFields(place),
    ),
  ];
}

/** @param {Place} place */
function waitForm(place) {
  const wait = place.at("wait");
  const hasEndTime = wait.value instanceof Map;
  const choose = (wantsEndTime) => wait.set(wantsEndTime ? toMap({ until: "" }) : "1m");
  const menu = selectBox(hasEndTime, "Kind of wait", WAIT_CHOICES, choose);
  const entry = hasEndTime
    ? textField(wait.at("until"), "Wait until", {
        picker: "text",
        emptyValue: "",
        help: "Such as 2030-01-31T09:00:00Z, or an expression. A time that has passed is no wait.",
      })
    : literalField(wait, "Wait for", {
        picker: "text",
        emptyValue: "",
        help: "Such as 30s, 10m, 1h30m or 7d, or an expression.",
      });
  // The menu has no key in the definition. Its place only lets it keep the focus on a redraw.
  return [field(place.at("kind of wait"), "Kind of wait", menu), entry];
}

/** The forms of the kinds that declare no fields. */
const CUSTOM_FORMS = {
  agent: agentForm,
  mcp: mcpForm,
  recipe: (place) => definitionForm(place, "recipe", "Recipe"),
  workflow: (place) => definitionForm(place, "workflow", "Workflow"),
  wait: waitForm,
  parallel: () =>
    helpText("The branches run at the same time. If one fails, the others are canceled."),
  switch: () =>
    helpText(
      "The first case that holds is taken. A last case with no condition is taken otherwise.",
    ),
};

/**
 * The timeout, retries and error policy of a step, or a workflow's defaults for them.
 * @param {Place} place
 * @param {string} [placeholder] shown in place of each built-in default
 */
export function policyFields(place, placeholder) {
  const retry = place.at("retry").optional();
  return [
    fieldRow(
      literalField(place.at("timeout"), "Timeout", { placeholder: placeholder ?? "5m for calls" }),
      choiceField(place.at("on_error"), "If it fails", [
        [undefined, placeholder ?? "Stop the run"],
        ["stop", "Always stop the run"],
        ["skip", "Go on to the next step"],
      ]),
    ),
    fieldRow(
      literalField(retry.at("attempts"), "Attempts in all", { placeholder: placeholder ?? "1" }),
      literalField(retry.at("backoff"), "First pause between attempts", {
        placeholder: placeholder ?? "1s",
      }),
    ),
  ];
}

/**
 * @param {Place} place
 * @param {import("../kinds.js").Kind | undefined} kind
 */
export function stepForm(place, kind) {
  return [
    fieldRow(idField(place), textField(place.at("description"), "Note")),
    kind && kindForm(place, kind, CUSTOM_FORMS),
    collapsible(
      place,
      "Condition, timeout and retries",
      hasAnyKey(place, "if", "timeout", "retry", "on_error"),
      conditionField(place.at("if"), "Run only if", {
        placeholder: "Always, or such as input.total > 1000",
      }),
      policyFields(place, "The default"),
    ),
  ];
}

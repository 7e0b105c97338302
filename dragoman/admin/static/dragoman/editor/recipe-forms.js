// The custom forms of the recipe kinds that declare no fields.
import {
  checkbox,
  choiceField,
  collapsible,
  field,
  fieldRow,
  helpText,
  literalField,
  textBox,
  textField,
} from "./controls.js";
import { child } from "./data.js";
import { schemaGuidedField } from "./sections.js";
import { findByName, nameChoices, targets } from "./targets.js";
import { toolsField } from "./tool-forms.js";
import { valueField } from "./values.js";

/**
 * @typedef {import("./draft.js").Place} Place
 * @typedef {import("./controls.js").Choices} Choices
 */

/** @type {Choices} */
const METHOD_CHOICES = [[undefined, "GET"], ["POST"], ["PUT"], ["PATCH"], ["DELETE"], ["HEAD"]];
/** A query and headers are text, in which 2.10 and 2.1 differ. */
const TEXT_FIELDS = { others: { isSentAsText: true, item: { isSentAsText: true } } };
/** The recipe's own address, kept for a user who tries a secret address and then changes back. */
let previousAddress = "";

/** @param {Place} recipe */
function computeForm(recipe) {
  const place = recipe.at("compute");
  // The result has to fit the output schema only if `output` does not map it.
  if (recipe.at("output").value !== undefined)
    return valueField(place, "Result", { isRequired: true });
  return schemaGuidedField("output", place, "Result", { isRequired: true });
}

/** @param {Place} recipe */
function promptForm(recipe) {
  const place = recipe.at("prompt");
  const limits = fieldRow(
    literalField(place.at("temperature"), "Temperature", { placeholder: "The model's own" }),
    literalField(place.at("max_tokens"), "Most tokens", { placeholder: "The model's own" }),
    literalField(place.at("max_turns"), "Most turns", { placeholder: "8" }),
  );
  return [
    choiceField(place.at("model"), "Model", nameChoices(targets.model), {
      defaultValue: "default",
      help: !targets.model.length && "No model is set up yet.",
    }),
    textField(place.at("system"), "Instructions", {
      picker: "text",
      lines: 3,
      placeholder: "Who the model is, and how it should answer",
    }),
    textField(place.at("user"), "Message", {
      picker: "text",
      lines: 3,
      placeholder: "All that the caller sent",
    }),
    toolsField(place.at("tools")),
    collapsible(place, "Limits", false, limits),
  ];
}

const isSecretAddress = (name) => Boolean(findByName(targets.credential, name)?.is_address);

/**
 * The server does not reveal an address that a bundle took from the environment. Typing an address
 * replaces the reference to the variable.
 * @param {Place} place
 */
function addressField(place) {
  const variable = child(place.value, "env");
  const write = (text, input) => place.set(text, { input });
  if (!variable) {
    const options = { monospace: true, placeholder: "https://api.example.com/v1" };
    return field(place, "Address", textBox(place.value, "Address", write, options));
  }
  const box = textBox("", "Address", write, { monospace: true, placeholder: `{env: ${variable}}` });
  const help = `A bundle gave it from the environment variable ${variable}. Type an address to replace that.`;
  return field(place, "Address", box, help);
}

/**
 * A credential that is a secret address replaces the recipe's own address.
 * @param {Place} place
 */
function credentialField(place) {
  function chooseCredential(name) {
    previousAddress = place.at("base_url").value ?? previousAddress;
    place.update({
      credential: name,
      base_url: isSecretAddress(name) ? undefined : previousAddress,
    });
  }
  /** @type {Choices} */
  const choices = [[undefined, "None"], ...nameChoices(targets.credential)];
  return choiceField(place.at("credential"), "Credential", choices, { onChange: chooseCredential });
}

/** @param {Place} place */
function guardrailsField(place) {
  const chosen = () => (Array.isArray(place.value) ? place.value : []);
  const names = new Set([...targets.guardrail.map(({ name }) => name), ...chosen()]);
  function choose(name, isChecked) {
    const others = chosen().filter((other) => other !== name);
    const list = isChecked ? [...others, name] : others;
    place.set(list.length ? list : undefined);
  }
  const boxes = [...names].map((name) =>
    checkbox(chosen().includes(name), name, (isChecked) => choose(name, isChecked)),
  );
  const help = "They redact or block what goes to the service and back.";
  return boxes.length > 0 && field(place, "Guardrails", fieldRow(...boxes), help);
}

/** @param {Place} recipe */
function httpForm(recipe) {
  const place = recipe.at("http");
  const address = place.at("base_url");
  const idempotent = place.at("idempotent");
  const usesSecretAddress = isSecretAddress(place.at("credential").value) && !address.value;
  return [
    fieldRow(choiceField(place.at("method"), "Method", METHOD_CHOICES), credentialField(place)),
    usesSecretAddress ? helpText("The credential holds the address.") : addressField(address),
    textField(place.at("path"), "Path", { picker: "text", placeholder: "/orders/{{ input.id }}" }),
    valueField(place.at("query"), "Query", { onlyType: "object", expects: TEXT_FIELDS }),
    valueField(place.at("headers"), "Headers", {
      onlyType: "object",
      expects: TEXT_FIELDS,
      help: "Keep secrets in a credential, not here.",
    }),
    valueField(place.at("body"), "Body", {
      help: "JSON, unless it is a file or a Content-Type header says otherwise, such as multipart/form-data.",
    }),
    checkbox(
      idempotent.value === true,
      "Sending the same request twice does no harm",
      (isChecked) => idempotent.set(isChecked || undefined),
    ),
    guardrailsField(recipe.at("guardrails")),
  ];
}

/**
 * The installed function that a Python recipe names.
 * @param {Place} recipe
 */
export const chosenFunction = (recipe) => findByName(targets.function, recipe.at("python").value);

/** @param {Place} recipe */
function pythonForm(recipe) {
  const chosen = chosenFunction(recipe);
  const help = targets.function.length
    ? chosen?.description
    : "The operator has installed no function for this account.";
  const parameters = Object.keys(chosen?.input_schema?.properties ?? {}).join(", ");
  return [
    choiceField(recipe.at("python"), "Function", nameChoices(targets.function), { help }),
    helpText(parameters && `It takes ${parameters}, so the input above can stay as it is.`),
  ];
}

export const CUSTOM_FORMS = {
  compute: computeForm,
  prompt: promptForm,
  http: httpForm,
  python: pythonForm,
};

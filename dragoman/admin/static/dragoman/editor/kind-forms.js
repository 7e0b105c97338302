// The form of a step or a recipe, built from the fields that its kind declares on the server.

import { bindToPlace } from "./bindings.js";
import {
  checkbox,
  choiceField,
  conditionField,
  fieldRow,
  helpText,
  literalField,
  textField,
} from "./controls.js";
import { schemaField } from "./schema.js";
import { nameChoices, targets } from "./targets.js";
import { valueField } from "./values.js";

/**
 * @typedef {import("./draft.js").Place} Place
 * @typedef {import("../kinds.js").DeclaredField} DeclaredField
 */

/** @param {DeclaredField} field */
function textOptions({ placeholder, help, required }) {
  return { placeholder, help, emptyValue: required ? "" : undefined };
}

/** @type {Record<string, (place: Place, field: DeclaredField) => any>} */
const WIDGETS = {
  code: (place, field) => textField(place, field.label, { ...textOptions(field), monospace: true }),
  template: (place, field) =>
    textField(place, field.label, { ...textOptions(field), picker: "text", lines: 2 }),
  condition: (place, field) => conditionField(place, field.label, textOptions(field)),
  number: (place, field) => literalField(place, field.label, textOptions(field)),
  duration: (place, field) => literalField(place, field.label, textOptions(field)),
  choice(place, { label, choices, help }) {
    // JSON has no undefined, so the server sends null for the choice that removes the key.
    /** @type {import("./controls.js").Choices} */
    const offered = choices.map(([value, text]) => [value ?? undefined, text]);
    return choiceField(place, label, offered, { help });
  },
  channel(place, { label, required }) {
    const offered = nameChoices(targets.channel);
    if (!required) offered.unshift([undefined, "None"]);
    const help = !targets.channel.length && "No channel is set up yet.";
    return choiceField(place, label, offered, { help });
  },
  checkbox(place, { label, help, required }) {
    const write = (isChecked) => place.set(isChecked || required ? isChecked : undefined);
    const box = checkbox(place.value === true, label, write);
    return bindToPlace(place, dragoman.el("div", { class: "field" }, box, helpText(help)));
  },
  texts(place, { label, placeholder, help, required }) {
    const expects = { type: "array", item: { type: "string", placeholder } };
    return valueField(place, label, { expects, help, isRequired: required });
  },
  value: (place, { label, placeholder, help, required }) =>
    valueField(place, label, { expects: { placeholder }, help, isRequired: required }),
  schema: (place, { label, help }) => [schemaField(place, label), helpText(help)],
};

/** Fields with these widgets share a row when they follow one another. */
const NARROW_WIDGETS = new Set(["code", "number", "duration", "choice", "channel"]);

/**
 * @param {Place} place of the step or the recipe
 * @param {DeclaredField[]} fields
 */
function declaredForm(place, fields) {
  const elements = [];
  /** @type {HTMLElement | null} */
  let row = null;
  for (const field of fields) {
    const element = WIDGETS[field.widget](place.at(...field.path), field);
    if (!NARROW_WIDGETS.has(field.widget)) {
      row = null;
      elements.push(element);
    } else if (row) {
      row.append(element);
    } else {
      row = fieldRow(element);
      elements.push(row);
    }
  }
  return elements;
}

/**
 * The fields that the kind declares. A kind that declares none must have a custom form.
 * @param {Place} place of the step or the recipe
 * @param {import("../kinds.js").Kind} kind
 * @param {Record<string, (place: Place) => any>} customForms by the kind's key
 */
export function kindForm(place, kind, customForms) {
  if (kind.fields.length) return declaredForm(place, kind.fields);
  if (!Object.hasOwn(customForms, kind.key)) {
    throw new Error(`The kind "${kind.key}" declares no fields and has no custom form.`);
  }
  return customForms[kind.key](place);
}

// Rewriting the expressions that read a step or an input field, when that is renamed.
import { entries } from "./data.js";

const STRING = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/.source;
/** `.name` or `["name"]` */
const ACCESSOR = new RegExp(`\\.\\w+|\\[(?:${STRING})\\]`, "g");
/** A name with its accessors. Quoted strings are matched too, so that their text is skipped. */
const REFERENCE = new RegExp(`(?<![\\w.])(\\w+)((?:${ACCESSOR.source})+)|${STRING}`, "g");
const TEMPLATE_TAG = /\{\{.*?\}\}|\{%.*?%\}/gs;
const CONDITION_KEYS = ["if", "when", "until"];

function nameIn(accessor) {
  if (accessor.startsWith(".")) return accessor.slice(1);
  return accessor.slice(2, -2).replace(/\\(.)/g, "$1");
}

function accessorFor(name) {
  return /^[A-Za-z]\w*$/.test(name) ? `.${name}` : `[${JSON.stringify(name)}]`;
}

function renameInExpression(expression, oldPath, newName) {
  return expression.replace(REFERENCE, (match, root, rest) => {
    if (!root) return match;
    const accessors = rest.match(ACCESSOR);
    const path = [root, ...accessors.map(nameIn)];
    if (!oldPath.every((name, index) => path[index] === name)) return match;
    return root + accessors.with(oldPath.length - 2, accessorFor(newName)).join("");
  });
}

/**
 * A copy of the value in which expressions read `newName` in place of the last name of `oldPath`.
 * @param {any} value
 * @param {string[]} oldPath such as ["steps", "price"] or ["input", "customer", "name"]
 * @param {string} newName
 * @param {string} [key] that the value is under
 */
export function withReferencesRenamed(value, oldPath, newName, key = "") {
  const renamed = (item, itemKey) => withReferencesRenamed(item, oldPath, newName, itemKey);
  if (value instanceof Map) {
    return new Map(entries(value).map(([name, item]) => [name, renamed(item, name)]));
  }
  if (Array.isArray(value)) return value.map((item) => renamed(item));
  if (typeof value !== "string") return value;
  const isBareCondition = CONDITION_KEYS.includes(key) && !value.includes("{{");
  if (isBareCondition) return renameInExpression(value, oldPath, newName);
  return value.replace(TEMPLATE_TAG, (tag) => renameInExpression(tag, oldPath, newName));
}

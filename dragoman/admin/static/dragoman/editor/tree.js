// The steps of a workflow as a tree: finding, moving, renaming and copying them.
import { findKind, KINDS } from "../kinds.js";
import {
  asText,
  child,
  items,
  keys,
  pathKey,
  startsWith,
  unusedName,
  valueAt,
  withKeyRenamed,
  withValue,
} from "./data.js";
import { withReferencesRenamed } from "./references.js";

/**
 * @typedef {import("./data.js").Path} Path
 * @typedef {{path: Path, name: string}} StepList
 */

/** @type {StepList} */
export const MAIN_LIST = { path: ["steps"], name: "the workflow" };
/** @type {StepList} */
export const FAILURE_LIST = { path: ["on_failure"], name: "the steps after a failure" };
export const TOP_LISTS = [MAIN_LIST, FAILURE_LIST];

const loopLists = (value) => (value instanceof Map ? [{ path: ["steps"], name: "the loop" }] : []);

/** For each way of nesting steps, the lists in the value under the kind's key. */
const INNER_LISTS = {
  branches: (value) => keys(value).map((name) => ({ path: [name], name: `branch ${name} of` })),
  cases: (value) =>
    items(value).map((_case, index) => ({ path: [index, "steps"], name: `case ${index + 1} of` })),
  loop: loopLists,
  rounds: loopLists,
};

export const stepKind = (step) => findKind(KINDS.step, (key) => child(step, key));

/**
 * The lists of steps that a step's kind gives it. Each has its path from the step, and a name such
 * as "case 2 of route".
 * @returns {StepList[]}
 */
export function innerLists(step) {
  const kind = stepKind(step);
  if (!kind?.nesting) return [];
  return INNER_LISTS[kind.nesting](child(step, kind.key)).map(({ path, name }) => ({
    path: [kind.key, ...path],
    name: `${name} ${asText(child(step, "id"))}`,
  }));
}

/** @returns {StepList} the list of the steps that undo this one, which may not exist yet */
export const undoList = (step) => ({
  path: ["undo"],
  name: `the undo of ${asText(child(step, "id"))}`,
});

/**
 * Whether the path is in an `undo` or in `on_failure`. A branch may be named "undo" too, but a
 * step's own keys follow an index.
 * @param {Path} path
 */
export function isCompensation(path) {
  const isUndoKey = (key, index) => key === "undo" && typeof path[index - 1] === "number";
  return startsWith(path, FAILURE_LIST.path) || path.some(isUndoKey);
}

/**
 * @param {Path} listPath
 * @returns {{step: any, path: Path, id: any}[]}
 */
function stepsUnder(data, listPath) {
  return items(valueAt(data, listPath)).flatMap((step, index) => {
    const path = [...listPath, index];
    const lists = [...innerLists(step), undoList(step)];
    const inner = lists.flatMap((list) => stepsUnder(data, [...path, ...list.path]));
    return [{ step, path, id: child(step, "id") }, ...inner];
  });
}

/** Every step at any depth, in the order written. */
export const allSteps = (data) => TOP_LISTS.flatMap((list) => stepsUnder(data, list.path));

export const stepIds = (data) => allSteps(data).map(({ id }) => id);

export function withStepInserted(data, path, step) {
  const listPath = path.slice(0, -1);
  const steps = items(valueAt(data, listPath));
  return withValue(data, listPath, steps.toSpliced(path.at(-1), 0, step));
}

/**
 * An `undo` or an `on_failure` goes with its last step.
 * @param {Path} path
 */
export function withoutStep(data, path) {
  const listPath = path.slice(0, -1);
  const isUndo = listPath.at(-1) === "undo" && typeof listPath.at(-2) === "number";
  const isOptional = isUndo || pathKey(listPath) === pathKey(FAILURE_LIST.path);
  const isLastOne = items(valueAt(data, listPath)).length === 1;
  return withValue(data, isOptional && isLastOne ? listPath : path, undefined);
}

/** Move the step at `from` to just before what is at `to`. Returns the data and its new path. */
export function moveStep(data, from, to) {
  const depth = from.length - 1;
  // Taking the step out shifts the later steps of its list, and whatever is inside them.
  const isShifted = startsWith(to, from.slice(0, depth)) && to[depth] > from[depth];
  const path = isShifted ? to.with(depth, to[depth] - 1) : to;
  return { data: withStepInserted(withoutStep(data, from), path, valueAt(data, from)), path };
}

/** A test names a step by its id, and the steps of a workflow that it calls by `ID/INNER`. */
function withRenamedInTests(data, oldId, newId) {
  let renamed = data;
  for (const index of items(child(data, "tests")).keys()) {
    for (const section of ["mocks", "steps"]) {
      const path = ["tests", index, section];
      const usedKeys = keys(valueAt(data, path));
      for (const key of usedKeys.filter((used) => used.split("/")[0] === oldId)) {
        const newKey = newId + key.slice(oldId.length);
        if (usedKeys.includes(newKey)) continue;
        renamed = withValue(renamed, path, withKeyRenamed(valueAt(renamed, path), key, newKey));
      }
    }
  }
  return renamed;
}

/**
 * Expressions and tests follow a step to its new id. They cannot if YAML gave two steps the same id.
 * @param {Path} path
 */
export function withStepRenamed(data, path, newId) {
  const steps = allSteps(data);
  const oldId = valueAt(data, [...path, "id"]);
  let renamed = withValue(data, [...path, "id"], newId);
  if (steps.filter(({ id }) => id === oldId).length !== 1) return renamed;

  renamed = withReferencesRenamed(renamed, ["steps", oldId], newId);
  renamed = withRenamedInTests(renamed, oldId, newId);
  // Outside a loop of rounds, `previous` may be the name of a list's item.
  for (const outer of steps) {
    if (startsWith(path, outer.path) && stepKind(outer.step)?.nesting === "rounds") {
      const loop = withReferencesRenamed(valueAt(renamed, outer.path), ["previous", oldId], newId);
      renamed = withValue(renamed, outer.path, loop);
    }
  }
  return renamed;
}

/** A copy of a step in which it, and each step inside it, has an id that `data` does not use. */
export function copyStep(data, step) {
  const takenIds = stepIds(data);
  let workflow = new Map([["steps", [step]]]);
  for (const { id, path } of allSteps(workflow)) {
    if (typeof id !== "string") continue;
    const newId = unusedName(id.replace(/_\d+$/, ""), takenIds);
    takenIds.push(newId);
    workflow = withStepRenamed(workflow, path, newId);
  }
  return valueAt(workflow, ["steps", 0]);
}

// What the tests of recipes and workflows share: running them, and their expectations and results.
import { button, field, selectBox, textField } from "./controls.js";
import { child, items, parse } from "./data.js";
import { draft, draftSource, emit, isReadOnly, root } from "./draft.js";
import { schemaGuidedField } from "./sections.js";

/**
 * @typedef {import("./draft.js").Place} Place
 *
 * @typedef {object} SeenStep What a step did in a test.
 * @property {string} state
 * @property {string} note
 * @property {string} json an expectation that holds for it
 *
 * @typedef {object} Result
 * @property {string} fault
 * @property {string} [output]
 * @property {string} [json] the output, whole
 * @property {string} [missing_mock] the key of the step that stopped the test for want of a mock
 * @property {Record<string, SeenStep>} [steps]
 *
 * @typedef {{results?: Result[], unreached?: string[], problems?: Problem[]}} Report
 */

const { badge, el, fetchJson, notice } = dragoman;

const MAX_SECONDS = 600;

export const tests = root.at("tests");
export const testing = {
  isRunning: false,
  /** @type {import("./draft.js").State | undefined} of the draft that the report is about */
  state: undefined,
  /** @type {Report} */
  report: {},
};

/** The state of the draft whose problems are known. */
let checkedState;

export const isReportCurrent = () => testing.state === draft.state;

export async function runTests() {
  if (testing.isRunning) return;
  const state = draft.state;
  testing.isRunning = true;
  emit("refresh");
  const report = await fetchJson("../tests/", { source: draftSource() }, MAX_SECONDS);
  Object.assign(testing, { isRunning: false, state, report });
  emit("refresh");
}

/**
 * Call this when a draft whose tests make no call has been checked. One request is under way at a
 * time, however fast the saves come.
 */
export async function runTestsIfChanged() {
  const canRun = () => !isReadOnly && items(tests.value).length > 0 && !draft.problems.length;
  checkedState = draft.state;
  while (checkedState === draft.state && canRun() && !isReportCurrent() && !testing.isRunning) {
    await runTests();
  }
}

/** @param {Report} report */
export function reportSummary({ results, problems }) {
  if (problems) return el("span", { class: "error" }, `Not run. ${problems[0].message}`);
  if (!results?.length) return "";
  const failedCount = results.filter((result) => result.fault).length;
  if (failedCount) return badge(`${failedCount} of ${results.length} failed`, "bad");
  return badge(`${results.length} passed`, "good");
}

/**
 * @param {Place} test
 * @param {Result | undefined} result
 */
export function resultView(test, result) {
  if (!result) return "";
  const { fault, output, json } = result;
  const needsExpectation = fault || child(test.value, "expect") === undefined;
  const acceptButton =
    needsExpectation &&
    json &&
    button("Expect this output", () => test.update({ expect: parse(json), error: undefined }));
  return el(
    "div",
    { class: "field" },
    fault ? notice("bad", fault) : notice("good", "Passed."),
    output !== undefined && el("pre", { class: "code", tabindex: 0 }, output),
    acceptButton,
  );
}

/** @param {Place} test */
export function expectationFields(test) {
  const error = test.at("error");
  const expectsFailure = error.value !== undefined && error.value !== null;
  function expectFailure(shouldFail) {
    test.update({ expect: undefined, error: shouldFail ? "invalid_input" : undefined });
  }
  const menu = selectBox(
    expectsFailure,
    "It should",
    [
      [false, "Give an output"],
      [true, "Fail"],
    ],
    expectFailure,
  );
  const expectation = expectsFailure
    ? textField(error, "With the code", { emptyValue: "", monospace: true })
    : schemaGuidedField("output", test.at("expect"), "Expected", {
        isConstant: true,
        isPartial: true,
        help: "Only the fields given here are compared.",
      });
  // The menu has no key in the definition. Its place only lets it keep the focus on a redraw.
  return [field(test.at("outcome"), "It should", menu), expectation];
}

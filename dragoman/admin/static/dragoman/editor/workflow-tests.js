// A workflow's tests, as cards. They make no call, so they run after each save.
import { bindToPlace, keepUpdated, livePart } from "./bindings.js";
import {
  button,
  cardHeading,
  collapsible,
  fieldRow,
  helpText,
  iconButton,
  isOpen,
  textField,
} from "./controls.js";
import { asText, child, items, toMap, withValue } from "./data.js";
import { draft, isReadOnly, setData } from "./draft.js";
import { schemaGuidedField } from "./sections.js";
import { loadNamedSteps, mockFields, stepExpectationFields } from "./test-steps.js";
import {
  expectationFields,
  reportSummary,
  resultView,
  runTests,
  testing,
  tests,
} from "./testing.js";
import { valueField } from "./values.js";

/** @typedef {import("./draft.js").Place} Place */

const { el, notice } = dragoman;

/**
 * The last report stays while the next is on its way, so that typing does not make the page jump.
 * @returns {import("./testing.js").Report}
 */
function shownReport() {
  const { results } = testing.report;
  const count = items(tests.value).length;
  const isAboutOtherTests = results && results.length !== count;
  return draft.problems.length || !count || isAboutOtherTests ? {} : testing.report;
}

/** The ids of the steps that no test reaches. There are none while there is no report. */
export const unreachedSteps = () => shownReport().unreached;

/** What each step did in the test whose card is open. */
export function statesInOpenTest() {
  const [key, index] = draft.openCard ?? [];
  return key === "tests" ? shownReport().results?.[index]?.steps : undefined;
}

/** @param {() => void} onclick */
export function testStatus(onclick) {
  const summary = () => shownReport().results && reportSummary(shownReport());
  const faults = () => shownReport().results?.map((result) => Boolean(result.fault));
  const build = () =>
    summary()
      ? el("button", { type: "button", class: "test-status", onclick }, "Tests ", summary())
      : "";
  return livePart(faults, build, "span");
}

function insertTest(index, test) {
  const data = withValue(
    draft.state.data,
    tests.path,
    items(tests.value).toSpliced(index, 0, test),
  );
  setData(data, { openCard: ["tests", index], focus: ["tests", index, "name"] });
}

/** @param {Place} test */
function testButtons(test) {
  function remove() {
    const path = items(tests.value).length > 1 ? test.path : tests.path;
    setData(withValue(draft.state.data, path, undefined), { openCard: null });
  }
  return el(
    "span",
    { class: "tools" },
    iconButton("content_copy", "Duplicate", () => insertTest(test.key + 1, test.value)),
    iconButton("delete", "Remove this test", remove),
  );
}

/** @param {Place} test */
function circumstanceFields(test) {
  const isInUse = ["text", "caller", "now", "metadata"].some((key) => child(test.value, key));
  return collapsible(
    test,
    "Text, caller, time and metadata",
    isInUse,
    textField(test.at("text"), "Text beside the input", { lines: 2 }),
    fieldRow(
      textField(test.at("caller"), "Caller", { placeholder: "test" }),
      textField(test.at("now"), "Starts at", { placeholder: "Now, or 2030-01-31T09:00:00Z" }),
    ),
    valueField(test.at("metadata"), "Metadata", { isConstant: true, onlyType: "object" }),
  );
}

/**
 * @param {Place} test
 * @param {() => import("./testing.js").Result | undefined} result
 */
function testForm(test, result) {
  return el(
    "div",
    { class: "form stack" },
    textField(test.at("name"), "Test name", { placeholder: "What it shows" }),
    schemaGuidedField("input", test.at("input"), "Given", { isConstant: true }),
    circumstanceFields(test),
    mockFields(test, result),
    expectationFields(test),
    stepExpectationFields(test, result),
    livePart(result, () => resultView(test, result())),
  );
}

/** @param {Place} test */
function testCard(test) {
  const result = () => shownReport().results?.[test.key];
  const describe = () => ({
    title: asText(child(test.value, "name")) || `test ${test.key + 1}`,
    summary: result() ? result()?.fault || "Passed" : "",
  });
  const problemList = el("div");
  const element = el(
    "section",
    { class: "box", "data-open": isOpen(test), "aria-label": `Test ${test.key + 1}` },
    el(
      "div",
      { class: "top" },
      cardHeading(test, "science", describe),
      isOpen(test) && testButtons(test),
    ),
    problemList,
    isOpen(test) && testForm(test, result),
  );
  keepUpdated(element, () => {
    if (result()) element.dataset.state = result()?.fault ? "bad" : "good";
    else delete element.dataset.state;
  });
  return bindToPlace(test, element, { problemList, rebuild: () => testCard(test) });
}

function overview() {
  const { problems, unreached } = shownReport();
  if (!items(tests.value).length || isReadOnly) return "";
  if (draft.problems.length) return notice("wary", "The tests run once the problems are fixed.");
  if (problems)
    return el("div", { class: "row" }, reportSummary({ problems }), button("Run tests", runTests));
  if (!unreached) return "";
  const text = unreached.length
    ? `No test reaches ${unreached.join(", ")}.`
    : "The tests reach every step.";
  return el("p", { class: "help" }, text);
}

export function workflowTestsPane() {
  loadNamedSteps();
  const cards = items(tests.value).map((_test, index) => testCard(tests.at(index)));
  const introduction =
    "A test runs the workflow with mocks in place of its calls, so nothing is sent. Tests run " +
    "after each save, and a version whose tests fail is not released. You can also open a " +
    "finished run, and choose Save as a test.";
  const watched = () => [shownReport().problems, shownReport().unreached, draft.problems.length];
  const element = el(
    "div",
    { class: "stack" },
    cards.length ? el("div", { class: "cards" }, cards) : helpText(introduction),
    button("+ Add test", () => insertTest(cards.length, toMap())),
    livePart(watched, overview),
  );
  return bindToPlace(tests, element);
}

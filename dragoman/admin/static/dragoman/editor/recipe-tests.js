// A recipe's tests and their results. If the recipe only computes, they run after each save.
import { bindToPlace, livePart } from "./bindings.js";
import { button, collapsible, helpText, iconButton, textBox, textField } from "./controls.js";
import { items, toMap } from "./data.js";
import { schemaGuidedField } from "./sections.js";
import {
  expectationFields,
  isReportCurrent,
  reportSummary,
  resultView,
  runTests,
  testing,
  tests,
} from "./testing.js";

/** @typedef {import("./draft.js").Place} Place */

const { badge, el } = dragoman;

/** @returns {import("./testing.js").Report} the last report, unless the draft has changed since */
const currentReport = () => (isReportCurrent() && !testing.isRunning ? testing.report : {});

/** @param {Place} test */
function testCard(test) {
  const number = test.key + 1;
  const name = test.at("name");
  const text = test.at("text");
  const rename = (typed, input) => name.set(typed || undefined, { input });
  const result = () => currentReport().results?.[test.key];
  const element = el(
    "section",
    { class: "card", "aria-label": `Test ${number}` },
    el(
      "div",
      { class: "line" },
      textBox(name.value, "Test name", rename, { placeholder: `test ${number}` }),
      iconButton("delete", "Remove this test", () => test.set(undefined)),
    ),
    schemaGuidedField("input", test.at("input"), "Given", { isConstant: true }),
    collapsible(test, "Text beside the input", text.value, textField(text, "Text", { lines: 2 })),
    expectationFields(test),
    livePart(result, () => resultView(test, result())),
  );
  return bindToPlace(test, element);
}

function statusBadge() {
  return testing.isRunning ? badge("running", "busy") : reportSummary(currentReport());
}

function addTest() {
  const existing = items(tests.value);
  tests.set([...existing, toMap()], { focus: ["tests", existing.length] });
}

export function testsPanel() {
  const cards = items(tests.value).map((_test, index) => testCard(tests.at(index)));
  const heading = el(
    "div",
    { class: "row" },
    el("h2", {}, "Tests"),
    livePart(() => [currentReport(), testing.isRunning], statusBadge, "span"),
    el(
      "span",
      { class: "row end" },
      button("+ Add test", addTest),
      cards.length > 0 && button("Run tests", runTests),
    ),
  );
  const introduction =
    "A test gives the recipe an input and says what should come out. " +
    "A version whose tests fail is not released.";
  const content = cards.length ? cards : helpText(introduction);
  return bindToPlace(tests, el("div", { class: "stack field" }, heading, content));
}

// The parts of a workflow's test that name steps: its mocks, and what it expects of steps.
import { bindToPlace, livePart } from "./bindings.js";
import {
  button,
  collapsible,
  fieldRow,
  helpText,
  iconButton,
  selectBox,
  textField,
} from "./controls.js";
import { child, items, keys, parse, toMap } from "./data.js";
import { draft, draftSource, emit, isReadOnly } from "./draft.js";
import { pick } from "./picker.js";
import { valueField } from "./values.js";

/**
 * @typedef {import("./draft.js").Place} Place
 * @typedef {import("./testing.js").Result} Result
 *
 * @typedef {object} NamedStep A step that a test can name.
 * @property {string} key its id, after those of the steps that call its workflow
 * @property {string} label
 * @property {string} icon
 * @property {boolean} needs_mock
 * @property {import("./values.js").Outline} gives
 * @property {boolean} fills_in whether a mock may leave out the fields of its output
 */

const { el, fetchJson } = dragoman;

/** @type {import("./controls.js").Choices} */
const MOCK_CHOICES = [
  [false, "Gives"],
  [true, "Fails"],
];
const SKIPPED = '{"status": "skipped"}';

/** @type {Promise<NamedStep[]>} */
let pendingSteps = Promise.resolve([]);
/** @type {NamedStep[]} */
let namedSteps = [];
/** The lists of steps that were last sent to the server. */
let askedAbout = [];

/** Ask the server for the steps that a test can name, unless the draft's steps are unchanged. */
export function loadNamedSteps() {
  const lists = ["steps", "on_failure"].map((key) => child(draft.state.data, key) ?? null);
  if (isReadOnly || lists.every((list, index) => list === askedAbout[index])) return;
  askedAbout = lists;
  pendingSteps = fetchJson("../steps/", { source: draftSource() }).then(({ steps }) => {
    if (!steps) askedAbout = [];
    namedSteps = steps ?? [];
    emit("refresh");
    return namedSteps;
  });
}

/**
 * @param {Place} place of `mocks` or `steps`, whose keys are not offered again
 * @param {(step: NamedStep) => boolean} isLikely
 * @param {[likely: string, other: string]} groups
 */
async function pickStep(place, anchor, isLikely, groups) {
  loadNamedSteps();
  const offered = pendingSteps.then((steps) => {
    const unused = steps.filter((step) => !keys(place.value).includes(step.key));
    const sorted = [...unused.filter(isLikely), ...unused.filter((step) => !isLikely(step))];
    return sorted.map((step) => ({
      title: step.key,
      icon: step.icon,
      note: step.label,
      group: groups[isLikely(step) ? 0 : 1],
    }));
  });
  const picked = await pick(anchor, "Search the steps", offered, "No other step matches.");
  return picked?.title;
}

/**
 * @param {Place} place
 * @param {string} label
 */
function section(place, label, headControls, ...children) {
  const head = el("div", { class: "row" }, headControls);
  const element = el(
    "div",
    { class: "test-step", role: "group", "aria-label": label },
    head,
    children,
  );
  return bindToPlace(place, element);
}

/**
 * @param {Place} mock
 * @param {string} key
 */
function givenFields(mock, key) {
  const step = () => namedSteps.find((each) => each.key === key);
  const has = (name) => child(mock.value, name) !== undefined;
  function build() {
    const output = valueField(mock.at("output"), "Output", {
      isConstant: true,
      isPartial: step()?.fills_in,
      expects: step()?.gives,
    });
    const others = [
      textField(mock.at("text"), "Text", { lines: 2 }),
      valueField(mock.at("files"), "Files", { isConstant: true, initialType: "array" }),
    ];
    const hasOthers = has("text") || has("files");
    if (step()?.fills_in) {
      return collapsible(
        mock,
        "Output, text and files",
        has("output") || hasOthers,
        output,
        others,
      );
    }
    const fold = collapsible(mock, "Text and files", hasOthers, others);
    return el("div", { class: "field" }, output, fold);
  }
  return livePart(step, build);
}

/** @param {Place} error */
function errorFields(error) {
  return fieldRow(
    textField(error.at("code"), "Error code", {
      emptyValue: "",
      monospace: true,
      help: "Such as rejected, timeout or unreachable.",
    }),
    textField(error.at("message"), "Error message"),
  );
}

/**
 * What a step gives: every time, or one of the times that it runs.
 * @param {Place} mock
 * @param {Place} all the step's entry in `mocks`, which is `mock` or the list that holds it
 */
function mockSection(mock, all) {
  const isInList = mock !== all;
  const list = isInList ? items(all.value) : [all.value];
  const isLast = !isInList || mock.key === list.length - 1;
  const title = isInList ? `${all.key}, time ${mock.key + 1}` : all.key;
  const fails = (child(mock.value, "error") ?? null) !== null;

  function setFails(shouldFail) {
    if (shouldFail) mock.set(toMap({ error: toMap({ code: "rejected" }) }));
    else mock.set(toMap());
  }
  function addTime() {
    const mocks = isInList ? items(all.value) : [all.value];
    all.set([...mocks, mock.value], { focus: [...all.path, mocks.length] });
  }
  const remove = () => (list.length > 1 ? mock : all).set(undefined);
  const menu = selectBox(fails, `Outcome of ${title}`, MOCK_CHOICES, setFails);
  menu.classList.add("compact");
  const tools = el(
    "span",
    { class: "row end" },
    isLast && button("+ Next time", addTime, `Add a mock for the next time that ${all.key} runs`),
    iconButton("close", `Remove the mock of ${title}`, remove),
  );
  const fields = fails ? errorFields(mock.at("error")) : givenFields(mock, all.key);
  return section(mock, `Mock of ${title}`, [el("code", {}, title), menu, tools], fields);
}

/**
 * @param {Place} test
 * @param {string} key
 */
function addMock(test, key) {
  const mock = test.at("mocks", key);
  mock.set(toMap(), { focus: mock.path });
}

/**
 * @param {Place} test
 * @param {() => Result | undefined} result
 */
export function mockFields(test, result) {
  const mocks = test.at("mocks").optional();
  const sections = keys(mocks.value).map((key) => {
    const all = mocks.at(key);
    if (!items(all.value).length) return mockSection(all, all);
    return items(all.value).map((_mock, index) => mockSection(all.at(index), all));
  });
  async function add(event) {
    const groups = /** @type {[string, string]} */ (["Need a mock", "Really run unless mocked"]);
    const key = await pickStep(mocks, event.currentTarget, (step) => step.needs_mock, groups);
    if (key) addMock(test, key);
  }
  const missingKey = () => result()?.missing_mock;
  function missingNotice() {
    const key = missingKey();
    if (!key || keys(mocks.value).includes(key)) return "";
    const addButton = button(`Add a mock for ${key}`, () => addMock(test, key));
    addButton?.classList.add("wraps");
    const text = el("p", {}, `The test stops at ${key}.`);
    return el("div", { class: "notice row", "data-state": "wary" }, text, addButton);
  }
  const help =
    !sections.length && helpText("A mock stands in for a call, an approval or an event.");
  const element = el(
    "div",
    { class: "field" },
    el("h3", {}, "Mocks"),
    help,
    sections,
    livePart(missingKey, missingNotice),
    button("+ Add mock", add),
  );
  return bindToPlace(mocks, element);
}

/**
 * @param {Place} test
 * @param {() => Result | undefined} result
 */
export function stepExpectationFields(test, result) {
  const expected = test.at("steps").optional();
  const seen = (key) => new Map(Object.entries(result()?.steps ?? {})).get(key);
  const expectWhatItDid = (key) => expected.at(key).set(parse(seen(key)?.json ?? SKIPPED));

  const sections = keys(expected.value).map((key) => {
    const place = expected.at(key);
    const tools = el(
      "span",
      { class: "row end" },
      button(
        "Expect what it did",
        () => result() && expectWhatItDid(key),
        `Expect what it did, for ${key}`,
      ),
      iconButton("close", `Remove the expectation of ${key}`, () => place.set(undefined)),
    );
    const options = { isConstant: true, isRequired: true };
    const fields = valueField(place, "Should have", options);
    return section(place, `Expectation of ${key}`, [el("code", {}, key), tools], fields);
  });
  async function add(event) {
    const groups = /** @type {[string, string]} */ (["Ran in this test", "Did not run"]);
    const key = await pickStep(
      expected,
      event.currentTarget,
      (step) => Boolean(seen(step.key)),
      groups,
    );
    if (key) expectWhatItDid(key);
  }
  const help = helpText(
    "A step's status, output, error, or what it was sent. A list has an entry for each time it runs.",
  );
  const element = el(
    "div",
    { class: "field" },
    el("h3", {}, "Expectations about steps"),
    help,
    sections,
    button("+ Add expectation", add),
  );
  return bindToPlace(expected, element);
}

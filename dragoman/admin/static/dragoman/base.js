// What every page shares. Text goes into a page as text: use `el`, and never innerHTML.

/** @typedef {{message: string, path: (string | number)[], line?: number, place?: string}} Problem */

const dragoman = {
  /**
   * @param {string} name
   * @returns {string}
   */
  meta(name) {
    return document.querySelector(`meta[name="${name}"]`)?.getAttribute("content") ?? "";
  },

  /**
   * GET an address, or POST a body to it. Every failure resolves to `{problems}` too.
   * @param {string | URL} address
   * @param {FormData | object} [body]
   * @param {number} [seconds] how long to wait for the reply
   * @returns {Promise<any>} the JSON of the reply
   */
  async fetchJson(address, body, seconds = body instanceof FormData ? 120 : 15) {
    const failure = (message) => ({ problems: [{ message, path: [] }] });
    const url = new URL(address, location.href).href;
    const headers = new Headers({ Accept: "application/json" });
    /** @type {RequestInit} */
    const request = { headers, signal: AbortSignal.timeout(seconds * 1000) };
    if (body !== undefined) {
      request.method = "POST";
      request.body = body instanceof FormData ? body : JSON.stringify(body);
      // The cookie is read each time, because signing in from another tab changes it.
      headers.set("X-CSRFToken", document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1] ?? "");
      headers.set("Idempotency-Key", idempotencyKeys.keyFor(url));
    }

    let reply;
    let text;
    try {
      reply = await fetch(url, request);
      text = await reply.text();
    } catch {
      if (request.signal?.aborted) return failure(`The server did not answer in ${seconds} s.`);
      return failure("The server cannot be reached.");
    }
    // A gateway's error leaves it open whether the server acted, so the key stays for a retry.
    if (reply.status <= 500) idempotencyKeys.markAnswered(url, headers.get("Idempotency-Key"));
    showSignedOutNotice(reply.status === 401);
    try {
      const json = dragoman.parseJson(text);
      // A request that is too large is refused before any view, in the format of the API.
      if (reply.status === 413) return failure(`This is too large to send. ${json.error.message}`);
      return reply.ok || json.problems ? json : failure(json.error.message);
    } catch {
      return failure(`The server answered ${reply.status} ${reply.statusText}.`);
    }
  },

  /**
   * Create an element, as in `el("a", {href, class: "button", onclick}, "text", child)`.
   * Attributes and children that are false, null or undefined are left out. Children may be nested.
   * @template {keyof HTMLElementTagNameMap} Tag
   * @param {Tag} tag
   * @param {Record<string, any>} [attributes]
   * @param {...any} children
   * @returns {HTMLElementTagNameMap[Tag]}
   */
  el(tag, attributes = {}, ...children) {
    const isGiven = (value) => value !== false && value !== null && value !== undefined;
    const element = document.createElement(tag);
    // After Back, the browser would refill these by position, with the values of other controls.
    if (element.matches("input, select, textarea")) element.setAttribute("autocomplete", "off");
    for (const [name, value] of Object.entries(attributes)) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (isGiven(value)) element.setAttribute(name, value === true ? "" : value);
    }
    element.append(...children.flat(Infinity).filter(isGiven));
    return element;
  },

  /**
   * The element with this id, which the page's template must have.
   * @template {HTMLElement} [Type=HTMLElement]
   * @param {string} id
   * @param {new () => Type} [type]
   * @returns {Type}
   */
  byId(id, type) {
    const element = document.getElementById(id);
    const expected = type ?? HTMLElement;
    if (!(element instanceof expected)) throw new Error(`The page has no ${expected.name} #${id}.`);
    return /** @type {Type} */ (element);
  },

  /**
   * @param {string} selector
   * @param {ParentNode} [parent]
   * @returns {HTMLElement[]}
   */
  findAll(selector, parent = document) {
    return /** @type {HTMLElement[]} */ ([...parent.querySelectorAll(selector)]);
  },

  /**
   * The event's target, or its nearest ancestor, that matches the selector.
   * @param {Event} event
   * @param {string} selector
   * @returns {HTMLElement | null}
   */
  closestTo(event, selector) {
    return event.target instanceof Element ? event.target.closest(selector) : null;
  },

  /**
   * @param {string} name of a Material Symbol
   * @returns {HTMLElement}
   */
  icon(name, extraClass = "") {
    const classes = `material-symbols-outlined ${extraClass}`.trim();
    return dragoman.el("span", { class: classes, "aria-hidden": "true" }, name);
  },

  /**
   * @param {string} text
   * @returns {HTMLElement}
   */
  badge(text, state = text) {
    return dragoman.el("span", { class: "badge", "data-state": state }, text);
  },

  /**
   * @param {"good" | "bad" | "wary" | "busy"} state
   * @param {...(string | Node)} children
   * @returns {HTMLElement}
   */
  notice(state, ...children) {
    return dragoman.el("p", { class: "notice", "data-state": state }, children);
  },

  /**
   * @param {[state: string, text: string][]} lines
   * @returns {HTMLElement}
   */
  diff(lines) {
    const spans = lines.map(([state, text]) => dragoman.el("span", { "data-state": state }, text));
    return dragoman.el("pre", { class: "code diff", tabindex: 0 }, spans);
  },

  /**
   * Like JSON.parse, but an integer too large for a number is kept as raw JSON, unrounded.
   * @param {string} text
   * @returns {any}
   */
  parseJson(text) {
    return JSON.parse(text, (_key, value, context) => {
      const source = context?.source ?? "";
      const isUnsafe = typeof value === "number" && !Number.isSafeInteger(value);
      return isUnsafe && /^-?\d+$/.test(source) ? JSON.rawJSON(source) : value;
    });
  },

  /**
   * The data that the template's `json_script` filter wrote under this id.
   * @param {string} id
   * @returns {any}
   */
  pageData(id) {
    return dragoman.parseJson(dragoman.byId(id).textContent);
  },
};

/**
 * The server acts once on POSTs that have the same address, body and key. An address keeps its key
 * until a reply comes, and gets it again for the second click of a double click.
 */
const idempotencyKeys = {
  doubleClickMilliseconds: 500,
  /** @type {MouseEvent | null} */
  lastClick: null,
  // Each of these holds keys by address.
  unanswered: new Map(),
  ofLastClick: new Map(),
  ofFirstClick: new Map(),

  /** @param {string} url */
  keyFor(url) {
    const key =
      this.unanswered.get(url) ??
      this.ofFirstClick.get(url) ??
      crypto.getRandomValues(new Uint32Array(4)).join("-");
    this.ofFirstClick.delete(url);
    this.unanswered.set(url, key);
    this.ofLastClick.set(url, key);
    return key;
  },

  /**
   * @param {string} url
   * @param {string | null} key
   */
  markAnswered(url, key) {
    if (this.unanswered.get(url) === key) this.unanswered.delete(url);
  },

  /** @param {MouseEvent} click */
  noteClick(click) {
    const last = this.lastClick;
    const isQuickRepeat =
      last?.target === click.target &&
      click.timeStamp - last.timeStamp < this.doubleClickMilliseconds;
    this.ofFirstClick = isQuickRepeat || click.detail > 1 ? this.ofLastClick : new Map();
    this.ofLastClick = new Map();
    this.lastClick = click;
  },
};
addEventListener("click", (click) => idempotencyKeys.noteClick(click), { capture: true });

/**
 * Signing in opens another tab, so that this one keeps what was typed into it.
 * @param {boolean} isSignedOut
 */
function showSignedOutNotice(isSignedOut) {
  const shown = document.getElementById("signed-out");
  if (!isSignedOut) shown?.remove();
  if (!isSignedOut || shown) return;
  const { el } = dragoman;
  const href = `/admin/login/?next=${encodeURIComponent(location.pathname.split("/", 3).join("/"))}`;
  const notice = el(
    "div",
    { class: "notice row", "data-state": "wary" },
    el("p", {}, "Your session has ended. Sign in, then come back to this tab to go on."),
    el("button", { class: "button primary", onclick: () => open(href) }, "Sign in"),
  );
  document.body.append(el("div", { id: "signed-out", class: "page", role: "alert" }, notice));
}

// A page with a sidebar is signed in. It tells the other tabs, which then drop their notice.
const signInChannel = new BroadcastChannel("signed in");
signInChannel.addEventListener("message", () => showSignedOutNotice(false));
document.addEventListener("DOMContentLoaded", () => {
  if (document.querySelector(".sidebar")) signInChannel.postMessage(null);
  dragoman.findAll("[data-press-at-once]")[0]?.click();
});

// A button with `data-confirm` asks first.
document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// A button with `data-copy="ID"` copies the text of that element.
document.addEventListener("click", async (event) => {
  const button = dragoman.closestTo(event, "[data-copy]");
  if (!button) return;
  const source = dragoman.byId(button.dataset.copy ?? "");
  getSelection()?.selectAllChildren(source);
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    // The browser refuses, as it does without HTTPS. The text stays selected, to copy by hand.
  }
});

// An open menu closes on a click outside it, and on Escape.
document.addEventListener("click", (event) => {
  const clicked = dragoman.closestTo(event, ".menu");
  for (const menu of dragoman.findAll(".menu[open]")) {
    if (menu !== clicked) menu.removeAttribute("open");
  }
});
document.addEventListener("keydown", (event) => {
  const menu = dragoman.closestTo(event, ".menu[open]");
  if (event.key !== "Escape" || !menu) return;
  menu.removeAttribute("open");
  menu.querySelector("summary")?.focus();
});

/**
 * `data-when="type basic oauth2"` shows an element, or the field around it, only while the control
 * named `type` has one of those values. `data-when="type not basic"` needs any other value.
 */
function showConditionalFields() {
  for (const element of dragoman.findAll("form [data-when]")) {
    const [name, ...values] = (element.dataset.when ?? "").split(" ");
    const controls = element.closest("form")?.elements;
    const control = /** @type {HTMLInputElement} */ (controls?.namedItem(name));
    const value = control.type === "checkbox" ? String(control.checked) : control.value;
    const isListed = values.includes(value);
    const applies = values[0] === "not" ? value !== "" && !isListed : isListed;
    (element.closest(".field") ?? element).toggleAttribute("hidden", !applies);
  }
}
document.addEventListener("change", showConditionalFields);
document.addEventListener("DOMContentLoaded", showConditionalFields);

// A page that shows a new secret answers a POST. Reloading it must not make another secret.
document.addEventListener("DOMContentLoaded", () => {
  const address = document.querySelector("[data-reloads-as]")?.getAttribute("data-reloads-as");
  if (address) history.replaceState(null, "", address);
});

// Unfold hides the page until Alpine starts, and the browser does not autofocus a hidden field.
document.addEventListener("DOMContentLoaded", () => {
  if (document.activeElement === document.body) dragoman.findAll("[autofocus]")[0]?.focus();
});

// Unfold listens to each file input that lacks this flag, and throws if it is outside its widget.
HTMLInputElement.prototype.hasChangeListener = true;

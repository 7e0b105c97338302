// A button with `data-passkey="create"` or `"get"` asks the browser for a passkey, and sends it in
// the field `credential` of its form.

const EXPLANATIONS = {
  NotAllowedError: "No passkey was chosen.",
  InvalidStateError: "This passkey is added already.",
  SecurityError: "Passkeys need a host name, such as localhost, in place of an IP address.",
};

/** @param {any} options */
function create(options) {
  const publicKey = PublicKeyCredential.parseCreationOptionsFromJSON(options.publicKey);
  // A passkey that its device can find by itself also signs in without a password.
  publicKey.authenticatorSelection = { residentKey: "preferred", userVerification: "preferred" };
  return navigator.credentials.create({ publicKey });
}

/** @param {any} options */
function get(options) {
  const publicKey = PublicKeyCredential.parseRequestOptionsFromJSON(options.publicKey);
  return navigator.credentials.get({ publicKey });
}

/**
 * The sign-in page has no challenge of its own, so that merely opening it stores no session.
 * @param {HTMLButtonElement} button
 */
async function credentialFor(button) {
  if (!window.PublicKeyCredential?.parseRequestOptionsFromJSON) {
    throw new Error("Passkeys need HTTPS and a recent browser.");
  }
  const data = document.getElementById("passkey-options")
    ? dragoman.pageData("passkey-options")
    : await dragoman.fetchJson(button.formAction);
  if (data.problems) throw new Error(data.problems[0].message);
  if (button.dataset.passkey === "create") return create(data.creation_options);
  return get(data.request_options);
}

document.addEventListener("submit", async (event) => {
  const button = event.submitter;
  if (!(button instanceof HTMLButtonElement) || !button.dataset.passkey || !button.form) return;
  event.preventDefault();
  const { form } = button;
  document.getElementById("passkey-problem")?.remove();
  try {
    const field = /** @type {HTMLInputElement} */ (form.elements.namedItem("credential"));
    field.value = JSON.stringify(await credentialFor(button));
    form.action = button.formAction;
    form.submit();
  } catch (thrown) {
    const error = /** @type {Error} */ (thrown);
    const notice = dragoman.notice("bad", EXPLANATIONS[error.name] ?? error.message);
    notice.id = "passkey-problem";
    notice.role = "alert";
    form.prepend(notice);
  }
});

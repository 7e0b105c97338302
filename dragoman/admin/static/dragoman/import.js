// Importing a bundle from a file.
import { fieldsWithFile, review, show } from "./bundle-review.js";

const form = dragoman.byId("import", HTMLFormElement);
const fileInput = dragoman.byId("bundle", HTMLInputElement);

form.addEventListener("input", () => show());
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const fields = await fieldsWithFile(form, fileInput);
  if (fields) await review("", fields);
});

// Shows the next times of the schedule that is being typed into a trigger's form.
export {}; // so that tsc keeps its names apart from those of other scripts

const { byId, el, fetchJson } = dragoman;

const TYPING_PAUSE = 250;
const preview = byId("next-times");
const source = byId("id_source", HTMLSelectElement);
const zone = byId("id_timezone", HTMLInputElement);
let latestQuery = "";
let timer;

/** The query that describes the schedule, or "" if the form has none. */
function scheduleQuery() {
  if (source.value === "webhook") return "";
  const { value } = byId(`id_${source.value}`, HTMLInputElement);
  if (!value.trim()) return "";
  return String(new URLSearchParams({ [source.value]: value, timezone: zone.value.trim() }));
}

async function showTimes() {
  const query = scheduleQuery();
  if (query === latestQuery) return;
  latestQuery = query;
  preview.hidden = !query;
  if (!query) return;
  const { times = [], error, problems } = await fetchJson(`${preview.dataset.url}?${query}`);
  if (query !== latestQuery) return;
  const items = times.map((time) => el("li", {}, time));
  preview.replaceChildren(
    el("p", { class: "help" }, error || problems?.[0].message || "Its next times:"),
    el("ul", { class: "list" }, items),
  );
}

zone.closest(".field")?.after(preview);
zone.form?.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(showTimes, TYPING_PAUSE);
});
showTimes();

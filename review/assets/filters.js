// Which events are shown, and in what order.

const OWN_HEADING = 3; // events, from which a group gets a heading to itself
const NO_FILTERS = { text: "", reason: "", source: "", camera: "", state: "", mark: "", bin: "" };
const FIELDS = ["view", "order", ...Object.keys(NO_FILTERS)];
const filters = byId("filters").elements;

const fullNames = new Set([...data.classes, ...labelOfClass.values()].map(([name]) => fold(name)));

const clusterOf = (event) => data.clusters[event.cluster];
const inView = (event) => filters.view.value === "all" || event.accepted === (filters.view.value === "sampled_accepts");
const isFiltered = () => Object.keys(NO_FILTERS).some((name) => filters[name].value);
const usualOrder = (view) => (view === "sampled_accepts" ? "score" : "cluster");

/** Counts also the events for which the page had no room. */
function sizeInView({ rejections, accepts }) {
  return { all: rejections + accepts, rejections, sampled_accepts: accepts }[filters.view.value];
}

const isSmall = (event) => sizeInView(clusterOf(event)) < OWN_HEADING;

const SORT_KEYS = {
  cluster(event) {
    const { rejections, lesson, recognised, severity, place } = clusterOf(event);
    // Among boxes with no look, a phantom that lasts matters most.
    const length = data.words.of_boxes && !event.accepted && event.oddness === null ? event.rejected : 0;
    const within = [!event.teaches, !event.pictures.length, -length, -(event.oddness ?? margin(event))];
    return [!rejections && !lesson, recognised, -severity, isSmall(event), place, ...within];
  },
  score: (event) => [event.accepted, -event.severity, -(event.doubt ?? margin(event))],
  // A detector's score is 0 at its label's own limit. With that limit, the scores of two labels compare.
  false_reject: (event) => [event.accepted, event.score === null, margin(event) + (labelOfClass.get(event.label)?.[1] ?? 0)],
  brightness: (event) => [event.brightness ?? 256],
  time: () => [],
};

function searchedTexts(event) {
  const mark = marks.of(event);
  const named = (field) => event[field] !== null && `${field} ${event[field]}`;
  const texts = [event.finding, event.problem, named("camera"), named("track"), event.source, event.path, ...(event.attributes ?? [])];
  const names = [event.label, labelOfClass.get(event.label)?.[0], event.subject, mark && truthOf(mark, event)];
  return { names: names.filter(Boolean), others: texts.filter(Boolean) };
}

/** A term that is the name of a class or a label finds only that. Any other must start a word, and a number be whole. */
function termTest(term) {
  if (fullNames.has(term)) return ({ names }) => names.some((name) => fold(name) === term);
  const literal = term.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const pattern = new RegExp(`(?<![\\p{L}\\p{N}])${literal}${/\d$/.test(term) ? "(?!\\d)" : ""}`, "u");
  return ({ names, others }) => [...names, ...others].some((text) => pattern.test(fold(text)));
}

function hasMark(event, kind) {
  if (kind === "disputed") return Boolean(disputeOf(event));
  return kind === "unmarked" ? !marks.of(event) : kindOf(marks.entry(event), event) === kind;
}

function filteredEvents() {
  const tests = filters.text.value.split(",").map(fold).filter(Boolean);
  const whole = fold(filters.text.value); // a name may hold a comma
  const terms = (fullNames.has(whole) ? [whole] : tests).map(termTest);
  const { reason, source, camera, state, mark, bin } = Object.fromEntries(FIELDS.map((name) => [name, filters[name].value]));
  const passes = (event) =>
    inView(event) &&
    Object.entries({ reason, source, camera, state }).every(([name, value]) => !value || value === event[name]) &&
    (!mark || hasMark(event, mark)) &&
    (!bin || event.bins.includes(Number(bin))) &&
    terms.every((test) => test(searchedTexts(event)));
  const sortKey = SORT_KEYS[filters.order.value];
  const keyed = data.events.filter(passes).map((event) => ({ event, key: [...sortKey(event), event.verdict] }));
  keyed.sort((a, b) => a.key.reduce((order, part, index) => order || part - b.key[index], 0));
  return keyed.map(({ event }) => event);
}

/** Each list offers only what the events of this view have. */
function offerChoices() {
  const events = data.events.filter(inView);
  for (const name of ["reason", "source", "camera", "state"]) {
    const [list, chosen] = [filters[name], filters[name].value];
    const values = [...new Set(events.map((event) => event[name]))];
    const option = (value) => new Option(name !== "reason" ? value : value === "ok" ? "accepted" : spaced(value), value);
    list.replaceChildren(list.options[0], ...values.filter(Boolean).sort().map(option));
    list.hidden = values.length < 2;
    list.value = !list.hidden && values.includes(chosen) ? chosen : "";
  }
}

function setFilters(values) {
  filters.view.value = values.view ?? filters.view.value;
  offerChoices();
  for (const [name, value] of Object.entries(values)) filters[name].value = value;
  if (filters.mark.value === "disputed" && !fileMarks.size) filters.mark.value = ""; // as after a reload
}

// Filters, the grid of events, and the keyboard.

const PAGE = 240; // cards added at a time
const CLUSTER_PICTURES = 6;
const OWN_HEADING = 3; // signs, from which a cluster gets a heading to itself
const filters = byId("filters").elements;
const grid = byId("cards");
const view = { events: [], cards: [], selected: 0, focus: null };

const bySeverity = (a, b) => b.severity - a.severity;
const byScore = (a, b) => bySeverity(a, b) || margin(b) - margin(a);
const ORDERS = {
  cluster: (a, b) => bySeverity(a, b) || b.cluster_signs - a.cluster_signs || a.cluster.localeCompare(b.cluster) || byScore(a, b),
  score: byScore,
  time: (a, b) => a.frame - b.frame,
};

function passes(event) {
  const text = [event.label, event.finding, event.problem, event.camera, event.track, ...(event.attributes ?? [])].join(" ").toLowerCase();
  return (
    event.accepted === (filters.view.value === "sampled_accepts") &&
    ["reason", "camera", "state"].every((name) => !filters[name].value || filters[name].value === event[name]) &&
    (!filters.mark.value || filters.mark.value === (marks.of(event)?.mark ?? "unmarked")) &&
    filters.text.value.toLowerCase().split(/\s+/).every((word) => text.includes(word)) &&
    (!view.focus || view.focus(event))
  );
}

function paintMark(card, event) {
  const mark = marks.of(event);
  card.dataset.mark = mark?.mark ?? "";
  card.lastElementChild.textContent = mark ? markInWords(mark) : "";
}

const section = (event) => event && (event.cluster_signs < OWN_HEADING ? "small" : event.cluster);

function heading(event) {
  if (section(event) === "small") return element("h4", {}, "Small clusters");
  const words = event.accepted ? "" : `, ${event.finding}`;
  const size = `${grouped(event.cluster_signs)} signs`;
  return element("h4", {}, "Predicted ", element("b", {}, event.label ?? "nothing"), words, element("small", {}, size));
}

function addCards(count) {
  for (let index = view.cards.length; index < Math.min(count, view.events.length); index++) {
    const event = view.events[index];
    const card = element(
      "button",
      { className: "card", title: event.finding, tabIndex: -1, onclick: () => select(index) },
      picture(event.pictures[0]),
      element("b", {}, event.label ?? "no prediction"),
      element("small", {}, event.score === null ? spaced(event.reason) : `score ${event.score.toPrecision(3)}`),
      element("span", { className: "badge" }),
    );
    paintMark(card, event);
    if (filters.order.value === "cluster" && section(event) !== section(view.events[index - 1])) grid.append(heading(event));
    view.cards.push(grid.appendChild(card));
  }
  byId("more").hidden = view.cards.length === view.events.length;
}

function select(index, scroll = true) {
  view.cards[view.selected]?.removeAttribute("aria-current");
  view.selected = Math.max(0, Math.min(index, view.events.length - 1));
  if (view.selected >= view.cards.length) addCards(view.selected + PAGE);
  const card = view.cards[view.selected];
  card?.setAttribute("aria-current", "true");
  if (scroll) card?.scrollIntoView({ block: "nearest" });
  showDetail(view.events[view.selected], actions());
}

/** The card in the next row up (-1) or down (1) that lies nearest. */
function selectVertically(step) {
  const from = view.cards[view.selected];
  if (!from) return;
  if (step > 0 && view.selected + PAGE / 4 > view.cards.length) addCards(view.cards.length + PAGE);
  let index = view.selected;
  while (view.cards[index]?.offsetTop === from.offsetTop) index += step;
  if (!view.cards[index]) return;
  const gap = (at) => Math.abs(view.cards[at].offsetLeft - from.offsetLeft);
  while (view.cards[index + step]?.offsetTop === view.cards[index].offsetTop && gap(index + step) < gap(index)) index += step;
  select(index);
}

function refresh() {
  view.events = data.events.filter(passes).sort(ORDERS[filters.order.value]);
  view.cards = [];
  grid.replaceChildren(...(view.events.length ? [] : [element("p", { className: "empty" }, "No events match.")]));
  addCards(PAGE);
  select(0, false);
  const held = data.events.filter((event) => event.accepted === (filters.view.value === "sampled_accepts")).length;
  const total = data.totals[filters.view.value];
  const sample = held < total ? ` on this page, chosen from ${grouped(total)}` : "";
  byId("count").value = `${grouped(view.events.length)} of ${grouped(held)} events${sample}`;
  if (byId("events").getBoundingClientRect().top < 0) byId("events").scrollIntoView();
  showMarkCount();
}

function showMarkCount() {
  byId("marked").value = `${grouped(marks.byEvent.size)} marked${marks.unsaved ? ", not saved" : ""}`;
}

function markSelected(kind, trueClass) {
  const event = view.events[view.selected];
  marks.set(event, kind, trueClass);
  paintMark(view.cards[view.selected], event);
  showMarkCount();
  select(view.selected + (kind ? 1 : 0));
}

function actions() {
  const event = view.events[view.selected];
  if (!event) return [];
  const [right, wrong] = event.accepted ? ["correct_accept", "missed_error"] : ["false_reject", "correct_reject"];
  const markRight = () => markSelected(right, event.class_id);
  const markWrong = () => markSelected(wrong);
  return [
    ...(event.accepted
      ? [["c", "Correct accept", markRight], ["m", "Missed error", markWrong]]
      : [["c", "Correct reject", markWrong], ["f", "False reject", markRight]]),
    ["n", "New sign", () => markSelected("new_sign")],
    ["t", "True class…", () => pickClass((id) => markSelected(id === event.class_id ? right : wrong, id))],
    ["u", "Unmark", () => markSelected(null)],
  ];
}

function setFocus(words, test) {
  view.focus = test;
  Object.assign(byId("focus"), { hidden: !test, textContent: words });
  refresh();
}

/** Shows the rejections that pass `test`, whatever was filtered before. */
function jumpTo(words, test) {
  const order = filters.order.value;
  byId("filters").reset();
  filters.order.value = order;
  setFocus(words, test);
  byId("events").scrollIntoView();
}

function save() {
  marks.save();
  showMarkCount();
}

async function load(input) {
  try {
    marks.merge(await input.files[0].text());
    marks.keepDraft();
    refresh();
  } catch {
    byId("marked").value = "That is not a file of marks";
  }
  input.value = "";
}

const KEYS = new Map([
  ["arrowright", () => select(view.selected + 1)],
  ["arrowleft", () => select(view.selected - 1)],
  ["arrowdown", () => selectVertically(1)],
  ["arrowup", () => selectVertically(-1)],
  ["escape", () => view.focus && setFocus("", null)],
  ["/", () => filters.text.focus()],
  ["s", save],
]);

function onKey(press) {
  if (press.ctrlKey || press.metaKey || press.altKey || byId("picker").open) return;
  const key = press.key.toLowerCase();
  if (press.target.matches("#filters :is(select, [type=search])")) {
    if (key === "escape" || (key === "enter" && press.target === filters.text)) press.target.blur();
    return;
  }
  // While the events are out of sight, keys scroll the page and mark nothing.
  if (key !== "/" && grid.getBoundingClientRect().top > innerHeight - 100) return;
  const action = KEYS.get(key) ?? actions().find(([letter]) => letter === key)?.[2];
  if (!action) return;
  press.preventDefault();
  action();
}

for (const name of ["reason", "camera", "state"]) {
  const values = [...new Set(data.events.map((event) => event[name]))].filter((value) => value && value !== "ok").sort();
  filters[name].append(...values.map((value) => new Option(name === "reason" ? spaced(value) : value, value)));
  filters[name].hidden = values.length < 2;
}
filters.mark.append(...MARK_KINDS.map((kind) => new Option(spaced(kind), kind)));

for (const button of document.querySelectorAll(".cluster")) {
  const inCluster = (event) => event.cluster === button.dataset.cluster;
  const events = data.events.filter(inCluster);
  const each = Math.ceil(CLUSTER_PICTURES / events.length);
  const crops = events.flatMap((event) => event.pictures.filter((crop) => !crop.accepted).slice(0, each));
  const shown = Math.min(CLUSTER_PICTURES, crops.length);
  const spread = Array.from({ length: shown }, (_, index) => crops[Math.floor(((index + 0.5) * crops.length) / shown)]);
  button.querySelector(".strip").append(...spread.map(picture));
  button.onclick = () => jumpTo("One cluster", inCluster);
}
for (const bar of document.querySelectorAll("#timeline g")) {
  const first = Number(bar.dataset.first);
  const end = first + Number(bar.dataset.frames);
  bar.onclick = () => jumpTo(`At ${bar.dataset.time}`, (event) => event.sign < end && event.last_frame >= first);
}
byId("more-clusters")?.addEventListener("click", ({ target }) => {
  const all = byId("clusters").classList.toggle("all");
  target.textContent = all ? "Show fewer" : `Show ${document.querySelectorAll(".cluster").length}`;
  target.ariaExpanded = all;
});

byId("filters").oninput = ({ target }) => {
  if (target.type === "file") return load(target);
  if (target.name !== "view") return refresh();
  filters.reason.value = "";
  setFocus("", null);
};
byId("filters").onsubmit = (submit) => submit.preventDefault();
// After a choice by mouse, the next key is meant for the events. Someone who tabbed in keeps the list.
for (const list of document.querySelectorAll("#filters select")) {
  list.onpointerdown = () => list.addEventListener("change", () => list.blur(), { once: true });
}
byId("focus").onclick = () => setFocus("", null);
byId("save").onclick = save;
byId("load").onclick = () => byId("marks-file").click();
byId("more").onclick = () => addCards(view.cards.length + PAGE);
new IntersectionObserver(([seen]) => seen.isIntersecting && byId("more").click(), { rootMargin: "400px" }).observe(byId("more"));
document.addEventListener("keydown", onKey);
addEventListener("beforeunload", (leaving) => marks.unsaved && leaving.preventDefault());

marks.restoreDraft();
refresh();

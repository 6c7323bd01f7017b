// The keyboard, the controls, and the reviewer's place in the browser's history.

const CLUSTER_PICTURES = 6;
const HISTORY_PAUSE = 100; // milliseconds. Browsers refuse more frequent changes.
let shownView, historyTimer, historyIsStale;

const currentPlace = () => ({
  filters: Object.fromEntries(FIELDS.map((name) => [name, filters[name].value])),
  selection: board.snapshot(),
});

function rememberPlace() {
  historyIsStale = Boolean(historyTimer);
  if (historyTimer) return;
  history.replaceState(currentPlace(), "");
  historyTimer = setTimeout(() => {
    historyTimer = null;
    if (historyIsStale) rememberPlace();
  }, HISTORY_PAUSE);
}

function restorePlace(place) {
  setFilters(place?.filters ?? {});
  board.place = eventByKey.get(place?.selection?.place);
  fill();
  if (place?.selection) board.restore(place.selection);
}

function fill() {
  shownView = filters.view.value;
  board.fill();
  const held = data.events.filter(inView).length;
  const total = sizeInView({ rejections: data.totals.rejections, accepts: data.totals.sampled_accepts });
  const sample = held < total ? ` on this page, chosen from ${grouped(total)}` : "";
  byId("count").value = `${grouped(board.events.length)} of ${counted(held, "event")}${sample}`;
  Object.assign(byId("focus"), { hidden: !filters.bin.value, textContent: binName(filters.bin.value) });
  byId("clear").hidden = !isFiltered();
}

/** After a change of the filters. */
function refresh(values = {}) {
  const wasAtBoard = byId("events").getBoundingClientRect().top < 1;
  setFilters(values);
  fill();
  if (!wasAtBoard) return;
  byId("events").scrollIntoView();
  if (board.cursor) bringIntoSight([board.cursor]);
}

/** Starts an entry in the history, so that Back returns here. Of the filters, only that of the marks stays. */
function jumpTo(values) {
  history.replaceState(currentPlace(), "");
  history.pushState(null, "");
  setFilters({ ...NO_FILTERS, mark: filters.mark.value === "disputed" ? "" : filters.mark.value, ...values });
  fill();
  byId("events").scrollIntoView();
  grid.focus({ preventScroll: true });
}

function showCluster(cluster) {
  board.selectCluster(cluster);
  cards.get(board.cursor)?.scrollIntoView({ block: "start" });
}

function goToCard(event) {
  if (!board.events.includes(event)) jumpTo({ view: "all", mark: "" });
  board.goTo(event);
  grid.focus({ preventScroll: true });
}

function selectOwnCluster() {
  if (filters.order.value !== "cluster") refresh({ order: "cluster" });
  if (board.cursor) showCluster(board.cursor.cluster);
}

/** The next group that has unmarked events. That is the cursor's own, unless it is already selected. */
function selectNextCluster() {
  if (filters.order.value !== "cluster") refresh({ order: "cluster" });
  const onward = board.events.slice(board.events.findIndex((event) => event.cluster === board.cursor.cluster));
  const next = onward.find((event) => event.cluster !== board.group && isOpen(event));
  if (next) showCluster(next.cluster);
  else notify("No group from here on has unmarked events.");
}

/** What `x` acts on: in a selected group the cursor's card, and otherwise all that are selected. */
const droppable = () => (board.group ? [board.cursor] : board.targets());

function dropAndMoveOn() {
  const [events, next] = [droppable(), board.neighbour(1)];
  if (!events.length) return;
  ifInSight(events, () => {
    if (board.group) toggleMember(board.cursor);
    else toggleDropped(events);
    board.goTo(next, Boolean(board.group));
  });
}

function escape() {
  notify("");
  if (board.cursor && (board.group || board.selected.size !== 1)) board.select([board.cursor], board.cursor);
  else if (isFiltered()) refresh(NO_FILTERS);
}

/** Returns whether one of them was in sight already. */
function bringIntoSight(events) {
  if (events.some(inSight)) return true;
  cards.get(events[0])?.scrollIntoView({ block: "center" });
  return false;
}

/** Nothing changes while all of it is out of sight: it is brought back first. */
function ifInSight(events, act) {
  if (bringIntoSight(events)) return act();
  notify("Nothing was changed, because the selection was out of sight. It is in sight now: try again.");
}

function move(to, extendsRange) {
  if (extendsRange) board.selectRange(to);
  else board.goTo(to, board.holdsCursor);
}

const MOVES = {
  ArrowRight: () => board.neighbour(1),
  ArrowLeft: () => board.neighbour(-1),
  ArrowDown: () => board.verticalNeighbour(1),
  ArrowUp: () => board.verticalNeighbour(-1),
};
const KEYS = new Map([
  ["/", () => filters.text.focus()],
  ["s", saveMarks],
  ["a", selectOwnCluster],
  ["g", selectNextCluster],
  ["x", dropAndMoveOn],
  ["v", viewCursor],
  ["b", brighten],
  ["escape", escape],
  ...[..."rptncmfu"].map((key) => [key, () => pressMark(key)]),
]);

/** What a key does, or nothing where the browser should have it. */
function actionFor(press) {
  const [key, control] = [press.key.toLowerCase(), press.ctrlKey || press.metaKey];
  if (press.altKey || press.defaultPrevented || byId("picker").open) return undefined;
  if (byId("viewer").open) return control ? undefined : viewerAction(press);
  if (press.target === byId("lane-search")) return undefined;
  if (press.target === filters.text) {
    if (key === "escape") return () => (refresh({ text: "" }), grid.focus({ preventScroll: true }));
    return key === "enter" ? () => grid.focus({ preventScroll: true }) : undefined;
  }
  if (control) return { z: () => undo(press.shiftKey), y: () => undo(true), s: KEYS.get("s") }[key];
  if (MOVES[press.key]) {
    const browsers = press.target.matches("input, select") || grid.getBoundingClientRect().top > innerHeight - 100;
    return browsers ? undefined : () => move(MOVES[press.key](), press.shiftKey);
  }
  if (key === " ") return press.target === grid && board.cursor && inSight(board.cursor) ? dropAndMoveOn : undefined;
  // A list would take any other letter for a choice.
  return KEYS.get(key) ?? (key.length === 1 && press.target.matches("select") ? () => {} : undefined);
}

document.addEventListener("keydown", (press) => {
  const action = actionFor(press);
  if (!action) return;
  press.preventDefault();
  action();
});

// A click may scroll the page or close a dialog. The second click of a double click must not hit what lies there then.
let firstClicked;
function ignoreStrayClick(click) {
  const control = click.target.closest("button, .plot") ?? click.target;
  if (click.detail < 2) firstClicked = control;
  else if (control !== firstClicked || control.matches(".card")) {
    click.preventDefault();
    click.stopPropagation();
  }
}
for (const type of ["mousedown", "click"]) addEventListener(type, ignoreStrayClick, { capture: true });

for (const { tile, events } of tiles) {
  const typicalFirst = events.filter((event) => event.pictures.length).sort((a, b) => a.oddness - b.oddness);
  const each = Math.ceil(CLUSTER_PICTURES / typicalFirst.length);
  const crops = typicalFirst.flatMap((event) => event.pictures.filter((crop) => crop.accepted === event.accepted).slice(0, each));
  const shown = Math.min(CLUSTER_PICTURES, crops.length);
  const spread = Array.from({ length: shown }, (_, index) => crops[Math.floor(((index + 0.5) * crops.length) / shown)]);
  tile.querySelector(".strip").append(...spread.map((crop) => picture(crop)));
  tile.onclick = () => {
    jumpTo({ view: filters.view.value === "rejections" && events.some((event) => !event.accepted) ? "rejections" : "all", order: "cluster" });
    if (board.events.some((event) => event.cluster === tile.dataset.cluster)) showCluster(tile.dataset.cluster);
    else notify(events.length ? "The filter of marks hides all events of this group." : "The page has no room for this group.");
  };
}
byId("more-clusters")?.addEventListener("click", ({ target }) => {
  const all = byId("clusters").classList.toggle("all");
  target.textContent = all ? "Show fewer" : `Show ${tiles.length}`;
  target.ariaExpanded = all;
});

filters.mark.append(...(data.labels.length ? BOX_MARK_KINDS : MARK_KINDS).map((kind) => new Option(kind === "new_sign" ? "no class or new name" : spaced(kind), kind)));
byId("filters").oninput = ({ target }) => {
  if (target.type === "file") return;
  const keepsOrder = target.name !== "view" || filters.order.value !== usualOrder(shownView);
  refresh(keepsOrder ? {} : { order: usualOrder(target.value) });
};
byId("filters").onsubmit = (submit) => submit.preventDefault();
// After a choice by mouse, the next key is meant for the events. Someone who tabbed in keeps the control.
for (const control of document.querySelectorAll("#filters select, .tabs label")) {
  control.onpointerdown = () => control.addEventListener("change", () => grid.focus({ preventScroll: true }), { once: true });
}
byId("marks-file").onchange = async ({ target }) => {
  loadMarks(await target.files[0].text());
  target.value = "";
};
byId("focus").onclick = () => refresh({ bin: "" });
byId("clear").onclick = () => (refresh(NO_FILTERS), grid.focus({ preventScroll: true }));
byId("undo").onclick = () => undo();
byId("elsewhere").onclick = explainElsewhere;
byId("save").onclick = saveMarks;
byId("load").onclick = () => byId("marks-file").click();
addEventListener("beforeunload", (leaving) => marks.unsaved && leaving.preventDefault());
addEventListener("popstate", ({ state }) => state && restorePlace(state));
new ResizeObserver(() => document.body.style.setProperty("--filters", `${byId("filters").offsetHeight}px`)).observe(byId("filters"));

function showPanel() {
  const selecting = [
    ["x", droppable().length && droppable().every((event) => marks.isDropped(event)) ? "Keep" : "Drop", dropAndMoveOn],
    ["a", "Select this group", selectOwnCluster],
    ["g", "Next group", selectNextCluster],
  ];
  showDetail(board.cursor, markActions(), selecting);
}

board.onchange = () => {
  showPanel();
  rememberPlace();
};
grid.classList.toggle("sourced", data.drive.frames > 0);
showLanes();
marks.start();
restorePlace(history.state);
marks.onchange = () => {
  board.paint();
  showProgress();
  showPanel();
};
showProgress();

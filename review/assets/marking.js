// What the reviewer can do to marks, and the progress that the page shows.

const UNDO = ["Undo", () => undo()];
const fileMarks = new Map(); // by event: the marks of the last loaded file that disagreed with the page's

const keysOf = (events) => events.flatMap((event) => (marks.byEvent.get(event) ?? []).map(keyOf));
const entryFor = ({ run, sequence }, fields) => ({ run, sequence, true_class: null, name: null, ...fields });

function inPlaceOf(events) {
  const replaced = events.filter((event) => marks.of(event)).length;
  return replaced ? `, in place of ${counted(replaced, "mark")}` : "";
}

/** Undo brings back the selection that the change was made on. */
function changeSelected(words, added, removedKeys = []) {
  marks.change(words, added, removedKeys, board.snapshot());
}

function markTargets(targets, fieldsFor) {
  const added = targets.map((event) => entryFor(event, { ...fieldsFor(event), scope: "event" }));
  if (added.some(({ name }) => name !== null && !NAME.test(name))) return notify("Nothing was changed: a name has at most 60 characters.");
  const truths = [...new Set(added.map((mark, index) => inBrief(mark, targets[index])))];
  const words = `${counted(targets.length, "event")} as ${truths.length > 3 ? `${truths.length} different things` : truths.join(", ")}`;
  const unlabelled = added.some((mark, index) => !ownLabel(targets[index]) && truthOf(mark, targets[index]) === null);
  const text = `Marked ${words}${inPlaceOf(targets)}.${unlabelled ? " Wrong is no label: press t or n to give one." : ""}`;
  changeSelected(`marking ${words}`, added);
  board.holdsCursor = false;
  notify(text, UNDO);
}

function unmark(targets) {
  const marked = targets.filter((event) => marks.entry(event));
  if (!marked.length) return notify("Nothing here has a mark.");
  changeSelected(`unmarking ${counted(marked.length, "event")}`, [], keysOf(marked));
  notify(`Unmarked ${counted(marked.length, "event")}.`, UNDO);
}

/** Drops the events from their groups, or takes them back if all are dropped. */
function toggleDropped(events) {
  const words = counted(events.length, "event");
  if (events.every((event) => marks.isDropped(event))) {
    changeSelected(`taking back ${words}`, [], keysOf(events));
    return notify(`Took back ${words}.`, UNDO);
  }
  const text = `Dropped ${words}${inPlaceOf(events)}.`;
  changeSelected(`dropping ${words}`, events.map((event) => entryFor(event, { mark: DROPPED })));
  notify(text, UNDO);
}

/** To take a member out of the selected group is to drop it. */
function toggleMember(event) {
  const wasSelected = board.selected.has(event);
  if (wasSelected !== marks.isDropped(event)) toggleDropped([event]);
  board.setSelected(event, !wasSelected);
}

function asClass(event, id) {
  const [right, wrong] = event.accepted ? ["correct_accept", "missed_error"] : ["false_reject", "correct_reject"];
  return { mark: id !== null && id === event.class_id ? right : wrong, true_class: id };
}

const asPredicted = (event) => asClass(event, event.class_id);
const asWrong = (event) => asClass(event, null);
const asNew = (name) => ({ mark: "new_sign", name });

/** What a choice of the picker makes of an event. A box keeps its own class where the choice only confirms its label. */
function asChosen(event, id, name) {
  if (!ownLabel(event)) return id === undefined ? asNew(name) : asClass(event, id);
  if (name === "real" || labelsByName.get(fold(name)) === ownLabel(event)) return asPredicted(event);
  return id === undefined ? asNew(null) : asClass(event, id);
}

/** What `c` is called and what it gives each event, or nothing where the verdicts contradict each other. */
function confirmation(targets) {
  const [subject, count] = commonest(targets.map((event) => event.subject));
  if (subject && 2 * count > targets.length) return [`Confirm “${subject}”`, () => asNew(subject)];
  if (targets.every((event) => event.accepted)) return ["Correct accept", asPredicted];
  if (targets.every((event) => !event.accepted)) return ["Correct reject", (event) => (event.subject ? asNew(event.subject) : asWrong(event))];
  return undefined;
}

/** The marks that fit the selection. Each is [key, name, function]. */
function markActions() {
  const targets = board.targets();
  if (!targets.length) return [];
  const [accepts, confirmed] = [targets.filter((event) => event.accepted).length, confirmation(targets)];
  const action = (key, name, fieldsFor) => [key, name, () => ifInSight(targets, () => markTargets(targets, fieldsFor))];
  const pick = () => {
    bringIntoSight(targets); // and open in any case, or the letters of the name would be taken for keys
    pickClass(targets, ({ id, name }) => markTargets(targets, (event) => asChosen(event, id, name)));
  };
  const predicted = targets.every((event) => event.class_id !== null);
  const undoing = ["u", "Unmark", () => ifInSight(targets, () => unmark(targets))];
  if (targets.every(ownLabel)) return [action("r", "Real", asPredicted), action("p", "Phantom", () => asNew(null)), ["t", "Label…", pick], undoing];
  return [
    ["t", "Class or new name…", pick],
    action("n", data.words.no_class.replace(/^./, (first) => first.toUpperCase()), () => asNew(null)),
    confirmed && action("c", ...confirmed),
    accepts === targets.length && action("m", "Missed error", asWrong),
    accepts < targets.length && predicted && action("f", accepts ? "Predictions are right" : "False reject", asPredicted),
    undoing,
  ].filter(Boolean);
}

const WHY_NOT = {
  c: "both accepts and rejections are selected. Press t to say what they show",
  m: "only an accept can be a missed error. Press t to say what the selection shows",
  f: "only a rejection that has a prediction can be a false reject",
  r: "only a detector's box can be real or a phantom. Press t to say what the selection shows",
};
WHY_NOT.p = WHY_NOT.r;
const FOR_BOXES = "a box is real or a phantom. Press r or p, or t for another label";

/** A classifier's keys work on boxes too, where they can mean only one thing. */
function sameForBoxes(key) {
  const verdicts = new Set(board.targets().map((event) => event.accepted));
  const confirms = verdicts.size > 1 ? key : verdicts.has(true) ? "r" : "p";
  return { n: "p", m: "p", f: "r", c: confirms }[key] ?? key;
}

/** The keys of marks always answer: with the mark, or with the reason why not. */
function pressMark(key) {
  const ofBoxes = board.targets().every(ownLabel);
  const action = markActions().find(([letter]) => letter === (ofBoxes ? sameForBoxes(key) : key));
  if (action) action[2]();
  else if (key === "t" && board.cursor) pickClass([], () => notify("Nothing was changed: no card is selected."));
  else notify(`Nothing was changed: ${board.selected.size ? (ofBoxes ? FOR_BOXES : WHY_NOT[key]) : "no card is selected"}.`);
}

function undo(redo = false) {
  const step = redo ? marks.revert(marks.undone, marks.done) : marks.revert(marks.done, marks.undone);
  if (!step) return notify(`There is nothing to ${redo ? "redo" : "undo"}.`);
  if (step.selection) board.restore(step.selection);
  const changed = new Set([...step.after.keys()].map((key) => eventByKey.get(key)));
  bringIntoSight(board.events.filter((event) => changed.has(event)));
  notify(`${redo ? "Redid" : "Undid"} ${step.words}.`, redo ? UNDO : ["Redo", () => undo(true)]);
}

/** A page cannot see whether a download arrived. So the marks count as saved only when the reviewer says so. */
function saveMarks() {
  const text = marks.text();
  element("a", { href: URL.createObjectURL(new Blob([text], { type: "application/json" })), download: "marks.json" }).click();
  const arrived = () => (marks.text() === text ? marks.countAsSaved() : notify("The marks have changed since then. Save them again."));
  notify("Did the browser save marks.json? This page cannot see that.", ["Yes, I have the file", arrived]);
}

function disagree(mark, other) {
  const event = eventByKey.get(keyOf(mark));
  return fold(markInWords(mark, event)) !== fold(markInWords(other, event));
}

/** The loaded file's mark, while the page has another. */
function disputeOf(event) {
  const [own, other] = [marks.entry(event), fileMarks.get(event)];
  return own && other && disagree(own, other) ? other : undefined;
}

/** Adds a file's marks. Where it disagrees with the page, the page's mark stays until the reviewer says otherwise. */
function loadMarks(text) {
  let listed;
  try {
    listed = parseMarks(text);
  } catch (error) {
    return notify(`Nothing was loaded: ${error.message}.`);
  }
  const eventOf = (mark) => eventByKey.get(keyOf(mark));
  const own = listed.filter((mark) => runs.has(mark.run));
  const latest = [...new Map(own.map((mark) => [eventOf(mark) ?? keyOf(mark), mark])).values()];
  const present = (mark) => marks.entry(eventOf(mark)) ?? marks.all.get(keyOf(mark));
  const fresh = latest.filter((mark) => !present(mark));
  const conflicts = latest.filter((mark) => present(mark) && disagree(present(mark), mark));
  fileMarks.clear();
  for (const mark of conflicts.filter(eventOf)) fileMarks.set(eventOf(mark), mark);
  marks.change(`loading ${entriesInWords(fresh)}`, fresh);
  if (!conflicts.length && marks.all.size === latest.length) marks.countAsSaved();
  board.paint();
  byId("disputed").hidden = !fileMarks.size;
  const replace = () => {
    marks.change(`replacing ${counted(conflicts.length, "mark")}`, conflicts);
    notify(`Replaced ${counted(conflicts.length, "mark")}.`, UNDO);
  };
  const show = () => {
    jumpTo({ view: "all", mark: "disputed" });
    notify("Each card shows the file's mark above the page's.", ["Use the file's", replace]);
  };
  const sentences = [
    `Added ${entriesInWords(fresh)}.`,
    conflicts.length && `The file disagrees with ${counted(conflicts.length, "mark")} on this page. The page's were kept.`,
    own.length < listed.length && `Left out ${counted(listed.length - own.length, "mark")} of other logs.`,
  ];
  const offers = [fileMarks.size && ["Show them", show], conflicts.length && ["Use the file's", replace], fresh.length && UNDO];
  notify(sentences.filter(Boolean).join(" "), ...offers.filter(Boolean));
}

function entriesInWords(entries) {
  const dropped = entries.filter(({ mark }) => mark === DROPPED).length;
  return counted(entries.length - dropped, "mark") + (dropped ? ` and ${counted(dropped, "drop")}` : "");
}

function explainElsewhere() {
  const keys = marks.elsewhere();
  const words = counted(keys.length, "mark");
  const remove = () => {
    marks.change(`removing ${words}`, [], keys);
    notify(`Removed ${words}.`, UNDO);
  };
  notify(`These runs have ${words} on events that this page does not show. Save marks keeps them.`, ["Remove them", remove]);
}

const tiles = [...document.querySelectorAll(".cluster")].map((tile) => ({
  tile,
  events: data.events.filter((event) => event.cluster === tile.dataset.cluster),
}));

function showProgress() {
  const [marked, elsewhere] = [data.events.filter((event) => marks.of(event)).length, marks.elsewhere().length];
  Object.assign(byId("progress"), { max: data.events.length || 1, value: marked });
  byId("marked").value = `${grouped(marked)} of ${grouped(data.events.length)} marked${marks.unsaved ? ", not saved" : ""}`;
  Object.assign(byId("elsewhere"), { hidden: !elsewhere, textContent: `+ ${grouped(elsewhere)} not on this page` });
  byId("no-draft").hidden = marks.hasDraft;
  byId("undo").disabled = !marks.done.length;
  for (const { tile, events } of tiles) {
    const given = events.filter((event) => marks.of(event)).map(badgeOf);
    const names = [...new Set(given)];
    Object.assign(tile.querySelector("progress"), { max: events.length || 1, value: given.length });
    const words = `${grouped(given.length)} of ${grouped(events.length)} marked: ${names.length > 2 ? `${names.length} names` : names.join(", ")}`;
    tile.querySelector(".marked").textContent = given.length ? words : "";
  }
}

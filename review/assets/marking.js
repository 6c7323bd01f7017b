// What the reviewer can do to marks, and the progress that the page shows.

const UNDO = ["Undo", () => undo()];

function markTargets(targets, fieldsFor) {
  const blank = { true_class: null, name: null };
  const added = targets.map((event) => ({ run: event.run, sequence: event.sequence, ...blank, ...fieldsFor(event) }));
  const truths = new Set(added.map((mark, index) => truthOf(mark, targets[index]) ?? "wrong"));
  const words = `${counted(targets.length, "event")} as ${truths.size > 1 ? "predicted" : [...truths][0]}`;
  const replaced = targets.filter((event) => marks.of(event)).length;
  board.spent = board.selected.size > 0;
  marks.change(`marking ${words}`, added);
  notify(`Marked ${words}${replaced ? `, in place of ${counted(replaced, "mark")}` : ""}.`, UNDO);
}

function unmark(targets) {
  const marked = targets.filter((event) => marks.of(event));
  board.spent = board.selected.size > 0;
  marks.change(`unmarking ${counted(marked.length, "event")}`, [], marked.flatMap((event) => marks.byEvent.get(event).map(keyOf)));
  notify(marked.length ? `Unmarked ${counted(marked.length, "event")}.` : "Nothing here has a mark.", ...(marked.length ? [UNDO] : []));
}

function asClass(event, id) {
  const [right, wrong] = event.accepted ? ["correct_accept", "missed_error"] : ["false_reject", "correct_reject"];
  return { mark: id !== null && id === event.class_id ? right : wrong, true_class: id };
}

/** Each is [key, name, function]. Those that judge the verdict are offered where all the targets have the same. */
function markActions() {
  const targets = board.targets();
  if (!targets.length) return [];
  const right = () => markTargets(targets, (event) => asClass(event, event.class_id));
  const wrong = () => markTargets(targets, (event) => asClass(event, null));
  const chosen = ({ id, name }) => markTargets(targets, (event) => (id === undefined ? { mark: "new_sign", name } : asClass(event, id)));
  const all = (test) => targets.every(test);
  return [
    ["t", "Class or new name…", () => pickClass(`Class or new name of ${counted(targets.length, "event")}`, chosen)],
    ["n", data.words.no_class.replace(/^./, (first) => first.toUpperCase()), () => markTargets(targets, () => ({ mark: "new_sign" }))],
    all((event) => event.accepted) && ["c", "Correct accept", right],
    all((event) => event.accepted) && ["m", "Missed error", wrong],
    all((event) => !event.accepted) && ["c", "Correct reject", wrong],
    all((event) => !event.accepted && event.class_id !== null) && ["f", "False reject", right],
    ["u", "Unmark", () => unmark(targets)],
  ].filter(Boolean);
}

function undo(redo = false) {
  const step = redo ? marks.revert(marks.undone, marks.done) : marks.revert(marks.done, marks.undone);
  if (!step) return notify(`There is nothing to ${redo ? "redo" : "undo"}.`);
  const shown = board.events.filter((event) => step.events.includes(event));
  if (!shown.some(inSight)) board.goTo(shown[0]);
  notify(`${redo ? "Redid" : "Undid"} ${step.words}.`, redo ? UNDO : ["Redo", () => undo(true)]);
}

/** Adds a file's marks. Where it disagrees with the page, the page's mark stays until the reviewer says otherwise. */
function loadMarks(text) {
  let listed;
  try {
    listed = parseMarks(text);
  } catch (error) {
    return notify(`Nothing was loaded: ${error.message}.`);
  }
  const own = listed.filter((mark) => runs.has(mark.run));
  const latest = [...new Map(own.map((mark) => [eventByKey.get(keyOf(mark)) ?? keyOf(mark), mark])).values()];
  const present = (mark) => marks.of(eventByKey.get(keyOf(mark))) ?? marks.all.get(keyOf(mark));
  const meaning = (mark) => fold(markInWords(mark, eventByKey.get(keyOf(mark))));
  const fresh = latest.filter((mark) => !present(mark));
  const conflicts = latest.filter((mark) => present(mark) && meaning(present(mark)) !== meaning(mark));
  marks.change(`loading ${counted(fresh.length, "mark")}`, fresh);
  if (!conflicts.length && marks.all.size === latest.length) marks.countAsSaved();
  const replace = () => {
    marks.change(`replacing ${counted(conflicts.length, "mark")}`, conflicts);
    notify(`Replaced ${counted(conflicts.length, "mark")}.`, UNDO);
  };
  const sentences = [
    `Added ${counted(fresh.length, "mark")}.`,
    conflicts.length && `The file disagrees with ${counted(conflicts.length, "mark")} on this page. The page's were kept.`,
    own.length < listed.length && `Left out ${counted(listed.length - own.length, "mark")} of other logs.`,
  ];
  notify(sentences.filter(Boolean).join(" "), ...[conflicts.length && ["Use the file's", replace], fresh.length && UNDO].filter(Boolean));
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
  const [marked, elsewhere] = [marks.byEvent.size, marks.elsewhere().length];
  Object.assign(byId("progress"), { max: data.events.length || 1, value: marked });
  byId("marked").value = `${grouped(marked)} of ${grouped(data.events.length)} marked${marks.unsaved ? ", not saved" : ""}`;
  Object.assign(byId("elsewhere"), { hidden: !elsewhere, textContent: `+ ${grouped(elsewhere)} not on this page` });
  byId("no-draft").hidden = marks.hasDraft;
  byId("undo").disabled = !marks.done.length;
  for (const { tile, events } of tiles) {
    const given = events.filter((event) => marks.of(event)).map((event) => truthOf(marks.of(event), event) ?? "wrong");
    const names = [...new Set(given)];
    Object.assign(tile.querySelector("progress"), { max: events.length || 1, value: given.length });
    const words = `${grouped(given.length)} of ${grouped(events.length)} marked: ${names.length > 2 ? `${names.length} names` : names.join(", ")}`;
    tile.querySelector(".marked").textContent = given.length ? words : "";
  }
}

// The reviewer's marks. The saved file is what counts. The browser keeps a draft, with one entry for each
// mark, so that two tabs never overwrite each other's work. _marks.py checks a file in the same way.

const MARKS_VERSIONS = [1, 2, 3]; // only a file with a mark on an overlooked box needs 3
const MARK_KINDS = ["correct_reject", "false_reject", "correct_accept", "missed_error", "new_sign"];
const BOX_MARK_KINDS = ["real", "phantom", "other_label"];
const DROPPED = "dropped"; // kept like a mark, but it says only that the event was taken out of its group, and has no label
const RIGHT_KINDS = ["false_reject", "correct_accept"];
const NAME = /^[^\p{Cc}\p{Cs}]{1,60}$/u;
const DRAFT = "plausi-mark:";
const UNSAVED = "plausi-unsaved:";

const keyOf = ({ run, sequence }) => `${run}:${sequence}`;
const runs = new Set(data.runs);

// A mark may name any verdict of an event, since the page of a part of the log may have shown it by another.
const eventByKey = new Map();
for (const event of data.events) {
  let sequence = 0;
  for (const step of event.steps) eventByKey.set(keyOf({ run: event.run, sequence: (sequence += step) }), event);
}

/** A mark with all its fields and no others. Throws if it is malformed. */
function checkedMark({ run, sequence, mark, true_class = null, name = null, scope }, kinds = [...MARK_KINDS, DROPPED]) {
  const whole = (number) => Number.isSafeInteger(number) && number >= 0;
  const text = (value, pattern) => typeof value === "string" && pattern.test(value) && tidy(value) !== "";
  const wellNamed = name === null || (mark === "new_sign" && text(name, NAME));
  const known = text(run, /^[0-9a-f]{16}$/) && Number.isSafeInteger(sequence) && kinds.includes(mark) && [undefined, "event"].includes(scope);
  if (!(known && wellNamed && (true_class === null || whole(true_class)))) throw new TypeError("malformed");
  return { run, sequence, mark, true_class, name: name && tidy(name), scope };
}

/** Throws an Error whose message is for the reviewer. */
function parseMarks(text) {
  let saved;
  try {
    saved = JSON.parse(text);
  } catch {
    saved = null;
  }
  if (saved?.plausi_marks > MARKS_VERSIONS.at(-1)) throw new Error("a later plausi wrote this file");
  const isFile = MARKS_VERSIONS.includes(saved?.plausi_marks) && Array.isArray(saved.marks) && Array.isArray(saved.dropped ?? []);
  if (!isFile) throw new Error("that is not a file of marks");
  return [...saved.marks, ...(saved.dropped ?? [])].map((fields, index) => {
    try {
      if (isOverlooked(fields) && saved.plausi_marks < 3) throw new TypeError("malformed");
      if (index < saved.marks.length) return checkedMark(fields, MARK_KINDS);
      return checkedMark({ run: fields.run, sequence: fields.sequence, mark: DROPPED });
    } catch {
      throw new Error(`mark ${index + 1} of this file is malformed`);
    }
  });
}

/** Runs `use` on the browser's storage. Gives undefined where that is forbidden or full. */
function withStorage(use) {
  try {
    return use(localStorage) ?? true;
  } catch {
    return undefined;
  }
}

const marks = {
  all: new Map(), // by key. `at` orders them: of two marks on one event, the later holds
  byEvent: new Map(), // each event's marks, the latest last
  done: [],
  undone: [],
  clock: 0,
  hasDraft: true,
  onlyHere: false, // whether there are changes that neither a file nor the draft has
  onchange: () => {},

  /** The event's mark, or its drop. */
  entry(event) {
    return this.byEvent.get(event)?.at(-1);
  },

  isDropped(event) {
    return this.entry(event)?.mark === DROPPED;
  },

  of(event) {
    return this.isDropped(event) ? undefined : this.entry(event);
  },

  inOrder() {
    return [...this.all.values()].sort((a, b) => a.at - b.at);
  },

  /** Marks of this page's runs whose events it does not show. They are kept, and saved. */
  elsewhere() {
    return [...this.all.keys()].filter((key) => !eventByKey.has(key));
  },

  get unsaved() {
    const flagged = () => data.runs.some((run) => withStorage((storage) => storage.getItem(UNSAVED + run) !== null));
    return this.all.size > 0 && (this.onlyHere || flagged());
  },

  index() {
    this.byEvent.clear();
    for (const mark of this.inOrder()) {
      const event = eventByKey.get(keyOf(mark));
      if (event) this.byEvent.set(event, [...(this.byEvent.get(event) ?? []), mark]);
      this.clock = Math.max(this.clock, mark.at);
    }
    this.onchange();
  },

  /** `changes` maps keys to marks, or to undefined for none. Returns the changes that would undo them. */
  write(changes) {
    const before = new Map([...changes.keys()].map((key) => [key, this.all.get(key)]));
    for (const [key, mark] of changes) {
      if (mark) this.all.set(key, mark);
      else this.all.delete(key);
      const kept = withStorage((storage) => {
        if (mark) storage.setItem(DRAFT + key, JSON.stringify(mark));
        else storage.removeItem(DRAFT + key);
        storage.setItem(UNSAVED + key.split(":")[0], "1");
      });
      if (!kept) {
        withStorage((storage) => storage.removeItem(DRAFT + key)); // or a reload would bring the old mark back
        [this.hasDraft, this.onlyHere] = [false, true];
      }
    }
    this.index();
    return before;
  },

  /** One step, which `undo` takes back. Each of `added` replaces the marks of its event. `selection` returns with it. */
  change(words, added, removedKeys = [], selection = undefined) {
    const changes = new Map(removedKeys.map((key) => [key, undefined]));
    for (const mark of added) {
      for (const old of this.byEvent.get(eventByKey.get(keyOf(mark))) ?? []) changes.set(keyOf(old), undefined);
    }
    for (const mark of added) changes.set(keyOf(mark), { ...mark, at: (this.clock = Math.max(this.clock + 1, Date.now())) });
    if (!changes.size) return;
    this.undone = [];
    this.done.push({ words, selection, after: changes });
    this.done.at(-1).before = this.write(changes);
  },

  /** Takes back the last step of `from`, except for marks that another tab has changed since. */
  revert(from, to) {
    const step = from.pop();
    if (!step) return null;
    const still = ([key]) => this.all.get(key)?.at === step.after.get(key)?.at;
    const changes = new Map([...step.before].filter(still));
    to.push({ ...step, after: changes });
    to.at(-1).before = this.write(changes);
    return step;
  },

  /** The text of the file. A drop that a later mark has replaced is left out, since in a file a drop wins. */
  text() {
    const holds = (drop) => !eventByKey.has(keyOf(drop)) || marks.isDropped(eventByKey.get(keyOf(drop)));
    const entries = this.inOrder().map((entry) => checkedMark(entry));
    const given = entries.filter(({ mark }) => mark !== DROPPED);
    const dropped = entries.filter((entry) => entry.mark === DROPPED && holds(entry)).map(({ run, sequence }) => ({ run, sequence }));
    return JSON.stringify({ plausi_marks: entries.some(isOverlooked) ? 3 : 2, marks: given, dropped }, null, 1);
  },

  countAsSaved() {
    withStorage((storage) => data.runs.forEach((run) => storage.removeItem(UNSAVED + run)));
    this.onlyHere = false;
    this.onchange();
  },

  /** Takes one entry of the draft, unless it belongs to another log or is damaged. */
  adopt(name, text) {
    const key = name.slice(DRAFT.length);
    if (!name.startsWith(DRAFT) || !runs.has(key.split(":")[0])) return;
    this.all.delete(key);
    try {
      const fields = JSON.parse(text);
      this.all.set(key, { ...checkedMark(fields), at: Number(fields.at) || 0 });
    } catch {
      // It was removed, or is damaged.
    }
  },

  /** The draft of a page by plausi 1.0 was one entry, under the id of the page's runs. */
  adoptOldDraft(storage) {
    const name = `plausi-marks-${data.id}`;
    if (storage.getItem(name) === null) return;
    const old = parseMarks(storage.getItem(name)).filter((mark) => runs.has(mark.run) && !this.all.has(keyOf(mark)));
    this.write(new Map(old.map((mark, at) => [keyOf(mark), { ...mark, at }])));
    if (this.hasDraft) storage.removeItem(name);
  },

  start() {
    withStorage((storage) => Object.keys(storage).forEach((name) => this.adopt(name, storage.getItem(name))));
    this.hasDraft = Boolean(withStorage((storage) => (storage.setItem(DRAFT, "1"), storage.removeItem(DRAFT))));
    withStorage((storage) => this.adoptOldDraft(storage));
    let timer;
    addEventListener("storage", ({ key, newValue }) => {
      if (key === null) this.onlyHere = true; // the storage was cleared
      else this.adopt(key, newValue);
      clearTimeout(timer);
      timer = setTimeout(() => this.index()); // once for all the marks of a group
    });
    this.index();
  },
};

const classNames = new Map(data.classes.map(([name, id]) => [id, name]));

/** What a mark says that its event shows, or null if it only calls the prediction wrong. */
function truthOf(mark, event) {
  if (mark.mark === "new_sign") return mark.name ?? data.words.no_class;
  const id = mark.true_class ?? (RIGHT_KINDS.includes(mark.mark) ? event?.class_id : null) ?? null;
  return id === null ? null : (classNames.get(id) ?? `class ${id}`);
}

const labelsByName = new Map(data.labels.flatMap(([name, [label]]) => [name, label].map((word) => [fold(word), label])));
const ownLabel = (event) => labelsByName.get(fold(event?.label ?? ""));

/** What a mark makes of a detector's box: real, a phantom, or an object of another label. _marks.py reads it alike. */
function boxTruth(mark, event) {
  const label = labelsByName.get(fold(truthOf(mark, event) ?? ""));
  return label === undefined ? "phantom" : label === ownLabel(event) ? "real" : label;
}

function inBrief(mark, event) {
  if (mark.mark === DROPPED) return DROPPED;
  return ownLabel(event) ? boxTruth(mark, event) : (truthOf(mark, event) ?? "wrong");
}

/** The kind of a mark, as the filter and the colours know it. */
function kindOf(mark, event) {
  if (!mark || mark.mark === DROPPED || !ownLabel(event)) return mark?.mark;
  return BOX_MARK_KINDS.find((kind) => kind === boxTruth(mark, event)) ?? "other_label";
}

const badgeOf = (event) => (marks.of(event) ? inBrief(marks.of(event), event) : "");
const isOpen = (event) => !marks.entry(event);

function markInWords(mark, event) {
  if (ownLabel(event)) return inBrief(mark, event);
  const truth = truthOf(mark, event);
  if (mark.mark === "new_sign") return mark.name ? `new: ${truth}` : truth;
  return spaced(mark.mark) + (truth ? `: ${truth}` : "");
}

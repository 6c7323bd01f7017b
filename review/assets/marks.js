// The reviewer's marks. The browser keeps a draft; the file that `save` writes is what counts.

const MARKS_VERSION = 1;
const MARK_KINDS = ["correct_reject", "false_reject", "correct_accept", "missed_error", "new_sign"];

const marks = {
  byEvent: new Map(),
  unsaved: false,
  draftName: `plausi-marks-${data.id}`,
  key: (event) => `${event.run}:${event.sequence}`,

  of(event) {
    return this.byEvent.get(this.key(event));
  },

  set(event, mark, trueClass = null) {
    this.byEvent.delete(this.key(event));
    if (mark) this.byEvent.set(this.key(event), { run: event.run, sequence: event.sequence, mark, true_class: trueClass });
    this.unsaved = true;
    this.keepDraft();
  },

  text() {
    return JSON.stringify({ plausi_marks: MARKS_VERSION, marks: [...this.byEvent.values()] }, null, 1);
  },

  /** Adds all of a file's marks, or throws and adds none. Those of events that are not on this page are kept too. */
  merge(text) {
    const saved = JSON.parse(text);
    const sound = (mark) => typeof mark.run === "string" && Number.isInteger(mark.sequence) && MARK_KINDS.includes(mark.mark);
    if (saved.plausi_marks !== MARKS_VERSION || !saved.marks.every(sound)) throw new TypeError("not a file of marks");
    for (const mark of saved.marks) this.byEvent.set(this.key(mark), mark);
  },

  save() {
    const href = URL.createObjectURL(new Blob([this.text()], { type: "application/json" }));
    element("a", { href, download: "marks.json" }).click();
    this.unsaved = false;
  },

  keepDraft() {
    try {
      localStorage.setItem(this.draftName, this.text());
    } catch {
      // Storage may be full or forbidden. Leaving with unsaved marks asks first in any case.
    }
  },

  restoreDraft() {
    try {
      this.merge(localStorage.getItem(this.draftName));
    } catch {
      // There is none.
    }
  },
};

function markInWords(mark) {
  const isWrong = mark.mark === "correct_reject" || mark.mark === "missed_error";
  const named = isWrong && data.classes.find(([, id]) => id === mark.true_class);
  return spaced(mark.mark) + (named ? `: ${named[0]}` : "");
}

/** Asks for a class, and calls back with its id unless the reviewer cancels. */
function pickClass(then) {
  const dialog = byId("picker");
  const { text } = dialog.firstElementChild.elements;
  let first;
  const choose = (id) => {
    dialog.close();
    then(id);
  };
  text.value = "";
  text.oninput = () => {
    const query = text.value.trim().toLowerCase();
    const rank = ([name, id]) => (name.toLowerCase() === query ? 0 : String(id) === query ? 1 : 2);
    const fits = (known) => rank(known) < 2 || query.split(/\s+/).every((word) => known[0].toLowerCase().includes(word));
    const found = data.classes.filter(fits).sort((a, b) => rank(a) - rank(b)).slice(0, 100);
    first = query ? found[0] : undefined;
    const choice = (known) =>
      element(
        "button",
        { type: "button", className: known === first ? "first" : "", onclick: () => choose(known[1]) },
        known[0],
        element("small", {}, String(known[1])),
      );
    byId("choices").replaceChildren(...found.map(choice));
  };
  dialog.firstElementChild.onsubmit = (submit) => {
    submit.preventDefault();
    if (first) choose(first[1]);
  };
  text.oninput();
  dialog.showModal();
}

// The dialog in which the reviewer gives a class or a new name.

const MAX_CHOICES = 100;

const wordsOf = (text) => fold(text).match(/[\p{L}\p{N}]+/gu) ?? [];

/** Whether each word of the query starts a word of the name. */
function nameFits(name, query) {
  const [words, parts] = [wordsOf(name), wordsOf(query)];
  const fits = (part) => words.some((word) => word.startsWith(part));
  return parts.length ? parts.every(fits) : fold(name).includes(query);
}

/** Each name once: the classes, the monitor's subjects, and the names that stay in use when `targets` are marked. */
function knownNames(targets) {
  const replaced = new Set(keysOf(targets));
  const given = marks.inOrder().filter((mark) => mark.name && !replaced.has(keyOf(mark)));
  const taken = new Set(data.classes.map(([name]) => fold(name)));
  const others = [...data.subjects.map((name) => ({ name, note: "learnt name" })), ...given.map(({ name }) => ({ name, note: "your name" }))];
  const subjects = others.filter(({ name }) => !taken.has(fold(name)) && taken.add(fold(name)));
  return [...subjects, ...data.classes.map(([name, id]) => ({ name, id, note: `#${id}` }))];
}

/** What a detector's box can be. A label goes by its first class, and any class that has no label means a phantom. */
function boxChoices() {
  const ids = new Map(data.classes);
  const labels = new Map(data.labels.toReversed().map(([name, [label]]) => [label, ids.get(name)]));
  const classes = data.classes.filter(([name]) => !labels.has(name));
  return [
    ...[...labels].reverse().map(([name, id]) => ({ name, id, note: "label" })),
    { name: "real", note: "of its own label" },
    ...["phantom", "background"].map((name) => ({ name, note: "no object of its label" })),
    ...classes.map(([name, id]) => ({ name, id, note: labelOfClass.get(name)?.[0] ?? "not monitored: marks a phantom" })),
  ];
}

/**
 * Choices are {name, id, note}, with no id for a subject. Enter takes the first, which is the name as typed. Only
 * "#7" and a bare number, as in "30" for "speed limit 30", stand for a class.
 */
function choicesFor(typed, known, takesNew) {
  const query = fold(typed);
  const exact = known.filter(({ name }) => fold(name) === query).sort((a, b) => (b.name === tidy(typed)) - (a.name === tidy(typed)));
  if (/^#\d*$/.test(query)) return [...exact, ...known.filter(({ id }) => `#${id}` === query)];
  const numbered = known.filter(({ name, id }) => /^\d+$/.test(query) && id !== undefined && fold(name).split(" ").includes(query));
  const meant = numbered.sort((a, b) => a.name.length - b.name.length).slice(0, 1);
  const fresh = takesNew && query && !exact.length ? [{ name: tidy(typed), note: "add as a new name" }] : [];
  return [...new Set([...exact, ...meant, ...fresh, ...known.filter(({ name }) => nameFits(name, query))])].slice(0, MAX_CHOICES);
}

/** Calls back with a choice for the events `targets`, unless the reviewer cancels. */
function pickClass(targets, then) {
  const ofBoxes = targets.length > 0 && targets.every(ownLabel);
  const known = ofBoxes ? boxChoices() : knownNames(targets);
  const dialog = byId("picker");
  const form = dialog.firstElementChild;
  const { text } = form.elements;
  let choices, current;
  const choose = (choice) => {
    dialog.close();
    then(choice);
  };
  const highlight = (index) => {
    current = index;
    [...byId("choices").children].forEach((row, at) => (row.ariaSelected = at === index));
    byId("choices").children[index]?.scrollIntoView({ block: "nearest" });
  };
  const row = (choice) =>
    element(
      "button",
      { type: "button", role: "option", tabIndex: -1, onclick: () => choose(choice) },
      element("span", {}, choice.name),
      element("small", {}, choice.note),
    );
  text.oninput = () => {
    choices = choicesFor(text.value, known, !ofBoxes);
    byId("choices").replaceChildren(...choices.map(row), ofBoxes && !choices.length ? "No label or class has this name." : "");
    highlight(fold(text.value) ? 0 : -1);
  };
  text.onkeydown = (press) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[press.key];
    if (!step) return;
    press.preventDefault();
    highlight(step < 0 && current <= 0 ? choices.length - 1 : (current + step) % choices.length);
  };
  form.onsubmit = (submit) => {
    submit.preventDefault();
    if (choices[current]) choose(choices[current]);
  };
  byId("picker-title").textContent = `${ofBoxes ? "Label" : "Class or new name"} of ${counted(targets.length, "event")}`;
  text.placeholder = ofBoxes ? "A label, a class, real or phantom" : "A class, #id, or a new name";
  text.value = "";
  grid.focus({ preventScroll: true }); // where the focus returns at once, so that no key is lost
  dialog.showModal();
  text.oninput();
}

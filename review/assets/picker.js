// The dialog in which the reviewer gives a class or a new name.

const MAX_CHOICES = 100;

/** Whether each word of the query starts a word of the name. A number must be the whole number. */
function nameFits(name, query) {
  const words = fold(name).split(/[^\p{L}\p{N}]+/u);
  const fits = (part) => words.some((word) => (/^\d+$/.test(part) ? word === part : word.startsWith(part)));
  return query.split(/[^\p{L}\p{N}]+/u).every(fits);
}

/** Choices are {name, id}, with no id for a new subject. Names come before ids, so that "30" is "speed limit 30". */
function choicesFor(typed) {
  const query = fold(typed);
  const subjects = new Map(marks.inOrder().filter((mark) => mark.name).map((mark) => [fold(mark.name), { name: mark.name }]));
  const known = [...subjects.values(), ...data.classes.map(([name, id]) => ({ name, id }))];
  const exact = known.filter(({ name }) => fold(name) === query);
  const byNumber = known.filter(({ id }) => id !== undefined && [`${id}`, `#${id}`].includes(query));
  const byName = query.startsWith("#") ? [] : known.filter(({ name }) => nameFits(name, query));
  const isNew = !exact.length && !query.startsWith("#") && NAME.test(tidy(typed));
  const found = [...new Set([...exact, ...byName, ...byNumber])].slice(0, MAX_CHOICES);
  return isNew ? [...found, { name: tidy(typed), fresh: true }] : found;
}

/** Calls back with a choice, unless the reviewer cancels. */
function pickClass(title, then) {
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
      element("small", {}, choice.fresh ? "add as a new name" : choice.id === undefined ? "new name" : `#${choice.id}`),
    );
  text.oninput = () => {
    choices = choicesFor(text.value);
    byId("choices").replaceChildren(...choices.map(row));
    highlight(text.value.trim() ? 0 : -1);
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
  byId("picker-title").textContent = title;
  text.value = "";
  dialog.showModal();
  text.oninput();
}

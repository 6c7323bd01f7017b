// The grid of events, with its cursor and its selection.

const grid = byId("cards");
const cards = new Map(); // by event, made when first shown

const board = {
  events: [],
  sections: [], // {events, count}, where `count` is the heading's text
  cursor: undefined, // the event in the detail panel
  place: undefined, // the last event that the reviewer went to, which a filter may hide for a while
  anchor: undefined, // where a range starts
  selected: new Set(),
  spent: false, // a selection that was marked can be marked again, and ends with the next move
  onchange: () => {},

  /** What a mark acts on. */
  targets() {
    return this.selected.size ? this.events.filter((event) => this.selected.has(event)) : this.cursor ? [this.cursor] : [];
  },

  setCursor(event) {
    cards.get(this.cursor)?.removeAttribute("aria-current");
    this.cursor = event;
    cards.get(event)?.setAttribute("aria-current", "true");
  },

  setSelected(events, state) {
    for (const event of events) {
      this.selected[state ? "add" : "delete"](event);
      cards.get(event).ariaPressed = state;
    }
  },

  deselect() {
    this.setSelected([...this.selected], false);
    this.spent = false;
  },

  /** `how` is "move", "toggle", or "range", which makes all from the anchor on like the anchor. */
  goTo(event, how = "move") {
    if (!event) return;
    if (this.spent) this.deselect();
    if (how === "range") {
      const ends = [this.events.indexOf(this.anchor), this.events.indexOf(event)].sort((a, b) => a - b);
      this.setSelected(this.events.slice(ends[0], ends[1] + 1), !this.selected.size || this.selected.has(this.anchor));
    } else {
      if (how === "toggle") this.setSelected([event], !this.selected.has(event));
      this.anchor = event;
    }
    this.setCursor((this.place = event));
    cards.get(event).scrollIntoView({ block: "nearest" });
    this.onchange();
  },

  /** Leaves out the members that have a mark, unless all have one. The cursor goes to the oddest. */
  selectCluster(cluster) {
    const members = this.events.filter((event) => event.cluster === cluster);
    const unmarked = members.filter((event) => !marks.of(event));
    const chosen = unmarked.length ? unmarked : members;
    this.deselect();
    this.setSelected(chosen, true);
    this.goTo(chosen[0]);
    grid.focus({ preventScroll: true });
  },

  neighbour(step) {
    return this.events[this.events.indexOf(this.cursor) + step];
  },

  /** The nearest event in the row above (-1) or below (1). */
  verticalNeighbour(step) {
    if (!this.cursor) return undefined;
    const cardAt = (index) => cards.get(this.events[index]);
    let index = this.events.indexOf(this.cursor);
    const from = cardAt(index);
    while (cardAt(index)?.offsetTop === from.offsetTop) index += step;
    if (!cardAt(index)) return undefined;
    const gap = (at) => Math.abs(cardAt(at).offsetLeft - from.offsetLeft);
    while (cardAt(index + step)?.offsetTop === cardAt(index).offsetTop && gap(index + step) < gap(index)) index += step;
    return this.events[index];
  },

  /** Shows the events that pass the filters, and keeps the reviewer's place among them. */
  fill() {
    this.deselect();
    this.events = filteredEvents();
    this.sections = [];
    const sectionOf = (event) => event && (isSmall(event) ? "small" : event.cluster);
    const parts = this.events.flatMap((event, index) => {
      if (filters.order.value !== "cluster") return [cardOf(event)];
      const starts = sectionOf(event) !== sectionOf(this.events[index - 1]);
      if (starts) this.sections.push({ events: [], count: element("small") });
      this.sections.at(-1).events.push(event);
      return starts ? [heading(event, this.sections.at(-1).count), cardOf(event)] : [cardOf(event)];
    });
    grid.replaceChildren(...(parts.length ? parts : [element("p", { className: "empty" }, "No events match.")]));
    this.setCursor((this.anchor = this.events.includes(this.place) ? this.place : this.events[0]));
    this.paint();
    this.onchange();
  },

  paint() {
    for (const event of this.events) {
      const [card, mark] = [cards.get(event), marks.of(event)];
      const words = mark ? markInWords(mark, event) : "";
      if (card.title === words) continue;
      card.title = words;
      card.dataset.mark = mark?.mark ?? "";
      card.querySelector(".badge").textContent = mark ? (truthOf(mark, event) ?? "wrong") : "";
    }
    for (const { events, count } of this.sections) {
      const size = isSmall(events[0]) ? events.length : sizeInView(clusterOf(events[0]));
      const marked = events.filter((event) => marks.of(event)).length;
      count.textContent = `${events.length < size ? `${grouped(events.length)} of ` : ""}${counted(size, "event")}, ${grouped(marked)} marked`;
    }
  },
};

function cardOf(event) {
  if (cards.has(event)) return cards.get(event);
  const onclick = (click) => {
    const toggles = click.ctrlKey || click.metaKey || click.target.matches(".tick") || (board.selected.size && !board.spent);
    board.goTo(event, click.shiftKey ? "range" : toggles ? "toggle" : "move");
    grid.focus({ preventScroll: true });
  };
  const card = element(
    "button",
    { className: event.accepted ? "card accepted" : "card", tabIndex: -1, ariaPressed: false, onclick },
    picture(event.pictures[0]),
    element("b", {}, event.label ?? "no prediction"),
    element("small", {}, event.accepted ? "accepted" : event.score === null ? spaced(event.reason) : "rejected"),
    element("span", { className: "tick" }),
    element("span", { className: "badge" }),
  );
  return cards.set(event, card).get(event);
}

function heading(event, count) {
  if (isSmall(event)) return element("h4", {}, element("span", {}, "Small groups"), count);
  const { label, predictions, finding, rejections } = clusterOf(event);
  const others = predictions > 1 && ` and ${counted(predictions - 1, "other class")}`;
  const words = element("span", {}, "Predicted ", element("b", {}, label ?? "nothing"), others, rejections > 0 && `, ${finding}`);
  return element("h4", {}, element("button", { onclick: () => board.selectCluster(event.cluster) }, "Select"), words, count);
}

/** Whether the middle of the event's card is on the screen, with nothing over it. */
function inSight(event) {
  const card = cards.get(event);
  const { x, y, width, height } = card.getBoundingClientRect();
  return card.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}

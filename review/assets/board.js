// The grid of events, with its cursor and its selection. A mark goes to the selected cards, and to no others.

const grid = byId("cards");
const cards = new Map(); // by event, made when first shown

const board = {
  events: [],
  sections: [], // {events, count}, where `count` is the heading's text
  cursor: undefined, // the event in the detail panel
  place: undefined, // the last event that the reviewer went to, which a filter may hide for a while
  anchor: undefined, // where a range starts
  selected: new Set(),
  group: undefined, // the cluster, if the selection was made as a group
  holdsCursor: false, // arrows stay within a selected group until it has been marked
  onchange: () => {},

  targets() {
    return this.events.filter((event) => this.selected.has(event));
  },

  /** Every change of the selection goes through here, so that the cards always show it. */
  select(events, cursor, group = undefined) {
    [this.selected, this.cursor, this.group] = [new Set(events), cursor, group];
    this.holdsCursor &&= group !== undefined;
    for (const [event, card] of cards) {
      const pressed = String(this.selected.has(event));
      if (card.ariaPressed !== pressed) card.ariaPressed = pressed;
      card.classList.toggle("member", event.cluster === group);
      card.classList.toggle("same-frame", event !== cursor && event.frame === cursor?.frame);
      if (event === cursor) card.ariaCurrent = "true";
      else card.removeAttribute("aria-current");
    }
    this.onchange();
  },

  /** Selects one card alone, or else moves the cursor to it and keeps the selected group. */
  goTo(event, keepsGroup = false) {
    if (!event || (keepsGroup && event.cluster !== this.group)) return;
    this.place = this.anchor = event;
    if (keepsGroup) this.select(this.selected, event, this.group);
    else this.select([event], event);
    cards.get(event).scrollIntoView({ block: "nearest" });
  },

  selectRange(event) {
    if (!event) return;
    const [first, last] = [this.events.indexOf(this.anchor), this.events.indexOf(event)].sort((a, b) => a - b);
    this.select(this.events.slice(first, last + 1), (this.place = event));
    cards.get(event).scrollIntoView({ block: "nearest" });
  },

  /** Adds a card to the selection, or takes it out. The cursor goes to a selected card, if there is one. */
  setSelected(event, state) {
    this.selected[state ? "add" : "delete"](event);
    const onward = this.events.slice(this.events.indexOf(this.cursor));
    const cursor = state ? event : (onward.find((other) => this.selected.has(other)) ?? this.targets().at(-1) ?? event);
    this.place = this.anchor = cursor;
    this.select(this.selected, cursor, event.cluster === this.group ? this.group : undefined);
  },

  /** Selects the members that are neither marked nor dropped. If none is left, it selects those with the usual mark. */
  selectCluster(cluster) {
    const members = this.events.filter((event) => event.cluster === cluster);
    const marked = members.filter((event) => marks.of(event));
    const [usual] = commonest(marked.map(badgeOf));
    const chosen = members.some(isOpen) ? members.filter(isOpen) : marked.filter((event) => badgeOf(event) === usual);
    this.place = this.anchor = chosen[0] ?? members[0];
    this.holdsCursor = true;
    this.select(chosen, this.place, cluster);
    grid.focus({ preventScroll: true });
  },

  /** The selection as plain data, for undo and for the browser's history. */
  snapshot() {
    const { place, group, holdsCursor } = this;
    return { place: place && keyOf(place), selected: [...this.selected].map(keyOf), group, holdsCursor };
  },

  /** Does nothing if the filters hide the place. */
  restore({ place, selected, group, holdsCursor }) {
    const [shown, cursor] = [new Set(this.events), eventByKey.get(place)];
    if (!shown.has(cursor)) return;
    const events = selected.map((key) => eventByKey.get(key)).filter((event) => shown.has(event));
    [this.place, this.anchor, this.holdsCursor] = [cursor, cursor, holdsCursor];
    this.select(group ? events.filter((event) => !marks.isDropped(event)) : events, cursor, group);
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
    this.anchor = this.events.includes(this.place) ? this.place : this.events[0];
    this.paint();
    this.select(this.anchor ? [this.anchor] : [], this.anchor);
  },

  paint() {
    for (const event of this.events) {
      const [card, entry, other] = [cards.get(event), marks.entry(event), disputeOf(event)];
      const words = [entry && markInWords(entry, event), other && `the file has ${markInWords(other, event)}`].filter(Boolean).join("; ");
      if (card.title === words) continue;
      card.title = words;
      card.dataset.mark = kindOf(entry, event) ?? "";
      card.querySelector(".badge").textContent = badgeOf(event);
      card.querySelector(".dispute").textContent = other ? `file: ${inBrief(other, event)}` : "";
    }
    for (const { events, count } of this.sections) {
      const size = isSmall(events[0]) ? events.length : sizeInView(clusterOf(events[0]));
      const marked = events.filter((event) => marks.of(event)).length;
      const dropped = events.filter((event) => marks.isDropped(event)).length;
      const extent = `${events.length < size ? `${grouped(events.length)} of ` : ""}${counted(size, "event")}`;
      count.textContent = `${extent}, ${grouped(marked)} marked${dropped ? `, ${grouped(dropped)} dropped` : ""}`;
    }
  },
};

/** A long name loses its start, since names differ at their ends. */
function originOf({ source, camera, path, number }) {
  const name = (data.drive.sources < 2 && path?.split("/").at(-1)) || (source && shortName(source)) || camera || "frame";
  return element("small", { className: "origin" }, element("span", {}, element("bdi", {}, name)), element("span", {}, ` #${number}`));
}

function cardOf(event) {
  if (cards.has(event)) return cards.get(event);
  const onclick = (click) => {
    const toggles = click.ctrlKey || click.metaKey || click.target.matches(".tick");
    if (toggles && event.cluster === board.group) toggleMember(event);
    else if (toggles) board.setSelected(event, !board.selected.has(event));
    else if (click.shiftKey) board.selectRange(event);
    else board.goTo(event);
    grid.focus({ preventScroll: true });
  };
  const verdict = event.reason === "ok" ? "accepted" : event.score === null ? spaced(event.reason) : "rejected";
  const card = element(
    "button",
    { className: isOverlooked(event) ? "card overlooked" : event.accepted ? "card accepted" : event.subject ? "card recognised" : "card", tabIndex: -1, ariaPressed: false, onclick },
    leadPicture(event),
    element("b", {}, event.label ?? "no prediction"),
    event.number !== null && originOf(event),
    element("small", {}, event.subject ?? verdict, data.words.of_boxes && !event.accepted && event.rejected > 1 && ` ×${grouped(event.rejected)}`),
    element("span", { className: "tick" }),
    element("span", { className: "drop" }, DROPPED),
    element("span", { className: "dispute" }),
    element("span", { className: "badge" }),
  );
  return cards.set(event, card).get(event);
}

function heading(event, count) {
  if (isSmall(event)) return element("h4", {}, element("span", {}, "Small groups"), count);
  const { label, predictions, finding, rejections } = clusterOf(event);
  const others = predictions > 1 && ` and ${counted(predictions - 1, "other class")}`;
  const words = element("span", {}, "Predicted ", element("b", {}, label ?? "nothing"), others, (rejections > 0 || data.words.of_boxes) && `, ${finding}`);
  return element("h4", {}, element("button", { onclick: () => showCluster(event.cluster) }, "Select"), words, count);
}

/** Whether the middle of the event's card is on the screen, with nothing over it. */
function inSight(event) {
  const card = cards.get(event);
  const { x, y, width, height } = card.getBoundingClientRect();
  return card.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}

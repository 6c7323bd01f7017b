// The panel that shows the event at the cursor, and what can be done.

const NO_LESSON = "The log has no whole frame of it, so a mark on it cannot teach the monitor.";
const GAUGE_REACH = 1.1 * data.events.reduce((most, event) => Math.max(most, Math.abs(margin(event))), 1e-6);

function scoreGauge(event) {
  const { score, threshold } = event;
  const needle = element("i");
  needle.style.left = `${50 + (50 * (score - threshold)) / GAUGE_REACH}%`;
  return element(
    "div",
    { className: "score" },
    element("p", {}, element("span", {}, "score ", element("b", {}, score.toPrecision(3))), `threshold ${threshold.toPrecision(3)}`),
    element("div", { className: "gauge" }, needle),
  );
}

function attributeTable(event) {
  const row = (seen, index) => {
    const [expected, clarity] = [event.expected?.[index], event.clarity[index]];
    const differs = expected !== undefined && seen !== expected;
    return element(
      "tr",
      { className: clarity < data.unclear ? "unclear" : differs ? "differs" : "" },
      element("th", {}, event.groups[index] ?? ""),
      element("td", {}, expected ?? "unknown"),
      element("td", { className: "seen" }, seen, clarity < data.unclear && "?"),
      element("td", {}, element("progress", { value: clarity, title: clarity })),
    );
  };
  const titles = ["", "expected", "observed", "clarity"].map((title) => element("th", {}, title));
  return element("table", {}, element("thead", {}, element("tr", {}, titles)), element("tbody", {}, event.attributes.map(row)));
}

function facts(event) {
  const known = [
    event.track !== null && `track ${event.track}${event.state ? `, ended ${event.state}` : ""}`,
    isOverlooked(event) ? counted(event.verdicts, "overlooked box") : `${grouped(event.rejected)} of ${counted(event.verdicts, data.words.unit)} rejected`,
    ...chancesOf(event),
    event.evidence !== null && `strongest evidence: ${spaced(event.evidence)}`,
    event.severity > 0 && `severity ${event.severity}`,
    `${new Date(event.wall_us / 1000).toISOString().slice(0, 23).replace("T", " ")} UTC`,
    event.stamp !== null && `stamp ${event.stamp.toFixed(3)} s`,
    event.box !== null && `box ${event.box.map(Math.round).join(", ")}`,
    `${isOverlooked(event) ? "" : `verdict ${event.sequence} of `}run ${event.run}`,
  ];
  return element("p", { className: "facts" }, known.filter(Boolean).map((fact) => element("span", {}, fact)));
}

function keyButton([key, name, act]) {
  const onclick = () => {
    grid.focus({ preventScroll: true });
    act();
  };
  return element("button", { onclick }, element("kbd", {}, key), name);
}

/** Where the event was seen, and the other cards of that frame. */
function frameLink(event) {
  const others = data.events.filter((other) => other.frame === event.frame && other !== event).sort((a, b) => a.verdict - b.verdict);
  const link = (other) => element("button", { title: other.label ?? "", onclick: () => goToCard(other) }, picture(other.pictures[0]));
  const actions = [
    ["v", "Show the frame, and enlarge", viewCursor],
    ["b", gainInWords(), brighten],
  ];
  return element(
    "div",
    { id: "frame-link" },
    element("b", {}, frameName(event, event)),
    element("div", { className: "actions" }, actions.map(keyButton)),
    others.length > 0 && element("div", { className: "others" }, element("small", {}, "In the same frame:"), others.map(link)),
  );
}

function controls(marking, selecting) {
  const count = board.selected.size;
  const hint = board.group ? "Click a tick, or press x, to drop a card. Esc leaves the group." : "Shift selects a range, and Ctrl one more.";
  return element(
    "div",
    { className: "controls" },
    element("p", {}, element("b", { id: "selected" }, `${grouped(count)} selected`), element("small", {}, hint)),
    element("div", { className: "actions" }, marking.map(keyButton)),
    element("div", { className: "actions" }, selecting.map(keyButton)),
  );
}

/** `marking` and `selecting` are lists of [key, name, function]. */
function showDetail(event, marking, selecting) {
  const panel = byId("detail");
  panel.hidden = !event;
  if (!event) return;
  const [mark, other] = [marks.of(event), disputeOf(event)];
  const state = [
    mark && `Marked ${markInWords(mark, event)}`,
    marks.isDropped(event) && "Dropped from its group",
    other && `The file has ${markInWords(other, event)}`,
    !board.selected.has(event) && "Not selected",
  ];
  const framed = (crop) => element("span", { className: crop.accepted ? "accepted" : "rejected" }, picture(crop));
  panel.replaceChildren(
    element(
      "div",
      {},
      controls(marking, selecting),
      element(
        "div",
        { className: board.selected.has(event) ? "lead" : "lead unselected" },
        Object.assign(leadPicture(event), { onclick: viewCursor }),
        element(
          "div",
          {},
          element("span", { className: event.accepted ? "good" : "bad" }, isOverlooked(event) ? "overlooked" : event.accepted ? "accepted" : `rejected: ${spaced(event.reason)}`),
          element("h3", {}, event.label ?? "no prediction"),
          !event.accepted && element("p", {}, event.problem ?? event.finding),
          data.words.of_boxes && !event.teaches && element("p", { className: "facts" }, NO_LESSON),
          element("p", { className: "marked" }, state.filter(Boolean).join(". ")),
          element("div", { className: "others" }, event.pictures.slice(1).map(framed)),
        ),
      ),
      frameLink(event),
      event.score !== null && event.threshold !== null && scoreGauge(event),
      event.attributes !== null && attributeTable(event),
      facts(event),
    ),
  );
}

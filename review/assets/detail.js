// The panel that shows the event at the cursor, and what can be done.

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
    `${grouped(event.rejected)} of ${counted(event.verdicts, data.words.unit)} rejected`,
    event.confidence !== null && `detector's confidence ${event.confidence.toFixed(2)}`,
    event.evidence !== null && `strongest evidence: ${spaced(event.evidence)}`,
    event.severity > 0 && `severity ${event.severity}`,
    event.camera !== null && `camera ${event.camera}`,
    `${new Date(event.wall_us / 1000).toISOString().slice(0, 23).replace("T", " ")} UTC`,
    event.stamp !== null && `stamp ${event.stamp.toFixed(3)} s`,
    event.box !== null && `box ${event.box.map(Math.round).join(", ")}`,
    event.latency_ns !== null && `latency ${(event.latency_ns / 1e6).toFixed(2)} ms`,
    `verdict ${event.sequence} of run ${event.run}`,
  ];
  return element("p", { className: "facts" }, known.filter(Boolean).map((fact) => element("span", {}, fact)));
}

function controls(marking, selecting) {
  const button = ([key, name, act]) => {
    const onclick = () => {
      grid.focus({ preventScroll: true });
      act();
    };
    return element("button", { onclick }, element("kbd", {}, key), name);
  };
  const count = board.selected.size;
  const hint = board.group ? "Click a tick, or press x, to drop a card. Esc leaves the group." : "Shift selects a range, and Ctrl one more.";
  return element(
    "div",
    { className: "controls" },
    element("p", {}, element("b", { id: "selected" }, `${grouped(count)} selected`), element("small", {}, hint)),
    element("div", { className: "actions" }, marking.map(button)),
    element("div", { className: "actions" }, selecting.map(button)),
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
        picture(event.pictures[0]),
        element(
          "div",
          {},
          element("span", { className: event.accepted ? "good" : "bad" }, event.accepted ? "accepted" : `rejected: ${spaced(event.reason)}`),
          element("h3", {}, event.label ?? "no prediction"),
          !event.accepted && element("p", {}, event.problem ?? event.finding),
          element("p", { className: "marked" }, state.filter(Boolean).join(". ")),
          element("div", { className: "others" }, event.pictures.slice(1).map(framed)),
        ),
      ),
      event.score !== null && event.threshold !== null && scoreGauge(event),
      event.attributes !== null && attributeTable(event),
      facts(event),
    ),
  );
}

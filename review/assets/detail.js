// The panel that shows the selected event.

function scoreGauge(event) {
  const { score, threshold } = event;
  const reach = 1.1 * data.events.reduce((most, other) => Math.max(most, Math.abs(margin(other))), 1e-6);
  const needle = element("i");
  needle.style.left = `${50 + (50 * (score - threshold)) / reach}%`;
  return element(
    "div",
    { className: "score" },
    element("p", {}, element("span", {}, "score ", element("b", {}, score.toPrecision(3))), `threshold ${threshold.toPrecision(3)}`),
    element("div", { className: "gauge" }, needle),
  );
}

function margin(event) {
  return event.score === null || event.threshold === null ? 0 : event.score - event.threshold;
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
    `${grouped(event.rejected)} of ${grouped(event.frames)} frame${event.frames === 1 ? "" : "s"} rejected`,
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

/** `actions` are [key, name, function]. */
function showDetail(event, actions) {
  const panel = byId("detail");
  panel.hidden = !event;
  if (!event) return;
  const mark = marks.of(event);
  const framed = (crop) => element("span", { className: crop.accepted ? "accepted" : "rejected" }, picture(crop));
  const button = ([key, name, onclick]) => element("button", { onclick }, element("kbd", {}, key), name);
  panel.replaceChildren(
    element(
      "div",
      {},
      element(
        "div",
        { className: "lead" },
        picture(event.pictures[0]),
        element(
          "div",
          {},
          element("span", { className: event.accepted ? "good" : "bad" }, event.accepted ? "accepted" : `rejected: ${spaced(event.reason)}`),
          element("h3", {}, event.label ?? "no prediction"),
          !event.accepted && element("p", {}, event.problem ?? event.finding),
          element("div", { className: "others" }, event.pictures.slice(1).map(framed)),
        ),
      ),
      event.score !== null && event.threshold !== null && scoreGauge(event),
      event.attributes !== null && attributeTable(event),
      element("div", { className: "actions" }, actions.map(button)),
      element("p", { className: mark ? "marked" : "facts" }, mark ? `Marked ${markInWords(mark)}` : "Arrow keys move. A mark moves on."),
      facts(event),
    ),
  );
}

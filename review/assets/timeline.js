// A lane for each source and camera, with its visibility, health and rejections over the whole drive.

const BIN_FIELDS = "id start end frames health blind pause visibility lowest judged rejected recognised frame".split(" "); // bins.sql
const FRAME_FIELDS = // held_frames.sql
  "id lane bin place number start path width height health explanation problem visibility latency pictured image overlooked leftOut boxes".split(" ");
const FIRST_LANES = 4;
const SNAP = 5; // pixels, within which a narrow stretch of trouble takes the pointer

const named = (fields) => (row) => Object.fromEntries(fields.map((name, index) => [name, row[index]]));
const lanes = data.lanes.map((lane) => ({ ...lane, bins: lane.bins.map(named(BIN_FIELDS)), held: [] }));
const frameById = new Map(data.frames.map((row) => [row[0], named(FRAME_FIELDS)(row)]));
for (const frame of frameById.values()) lanes[frame.lane].held.push(frame);
const topRate = lanes.flatMap((lane) => [lane.calibrated, ...lane.bins.map((bin) => bin.rejected / (bin.judged || 1))]);
const ceiling = topRate.reduce((most, rate) => Math.max(most, Math.ceil(10 * rate) / 10), 0.1);
let laneLimit = FIRST_LANES;

const hasTrouble = (bin) => Boolean(bin.pause) || ![null, "ok"].includes(bin.health);
const hasImage = (frame) => frame.image !== null;
const nearest = (items, distance) => items.reduce((best, item) => (distance(item) < distance(best) ? item : best), items[0]);

function duration(seconds) {
  const whole = Math.round(seconds);
  return whole < 60 ? `${+seconds.toFixed(2)} s` : `${Math.floor(whole / 60)} min ${whole % 60} s`.replace(" 0 s", "");
}

/** Where frames have no time, a lane is measured in frames. */
const extentIn = (lane, span) => (lane.timed ? duration(span) : counted(span, "frame"));
const placeIn = (lane, start) => (lane.timed ? `at ${duration(start)}` : `after ${counted(start, "frame")}`);

function laneName({ source, camera, run }) {
  const parts = [source && shortName(source), camera !== null && `camera ${camera}`, !source && runs.size > 1 && `run ${run.slice(0, 8)}`];
  return parts.filter(Boolean).join(", ");
}

function binName(id) {
  const lane = lanes.find(({ bins }) => bins.some((bin) => String(bin.id) === id));
  return lane ? `${laneName(lane)} ${placeIn(lane, lane.bins.find((bin) => String(bin.id) === id).start)}` : "";
}

function binInWords(lane, bin) {
  const { frames, health, blind, pause, visibility, lowest, judged, rejected, recognised } = bin;
  const parts = [
    placeIn(lane, bin.start) + (frames > 1 ? `, a bar of ${counted(frames, "frame")}` : ""),
    blind && frames > 1 ? `blind for ${extentIn(lane, blind)}` : health,
    pause && `then no frames for ${duration(pause)}`,
    visibility !== null && `visibility ${percent(visibility)}${lowest < visibility ? `, lowest ${percent(lowest)}` : ""}`,
    judged ? `${grouped(rejected)} of ${counted(judged, data.words.unit)} rejected (${percent(rejected / judged)})` : `no ${data.words.unit} judged`,
    recognised && `${grouped(recognised)} recognised by name`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** One row of a plot, from 0 at the bottom to 1 at the top. `shapes` are paths by their class. */
function chart(lane, name, title, shapes) {
  const svg = (tag, attributes) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const pair of Object.entries(attributes)) made.setAttribute(...pair);
    return made;
  };
  const drawing = svg("svg", { class: name, viewBox: `0 -1 ${lane.length} 1`, preserveAspectRatio: "none" });
  drawing.append(...Object.entries(shapes).flatMap(([kind, d]) => (d ? svg("path", { class: kind, d }) : [])));
  return element("div", { className: "chart" }, element("small", {}, title), drawing);
}

function charts(lane) {
  const bars = (height, end = (bin) => bin.end) =>
    lane.bins.map((bin) => (height(bin) ? `M${bin.start} 0V${-height(bin)}H${end(bin)}V0z` : "")).join("");
  const share = (count, bin) => count / (bin.judged || 1) / ceiling;
  const blind = bars((bin) => bin.health === "blind");
  const visibility = { wash: blind, mean: bars((bin) => bin.visibility), lowest: bars((bin) => bin.lowest) };
  const health = { ok: bars((bin) => bin.health === "ok"), trouble: bars(hasTrouble, (bin) => Math.max(bin.end, bin.start + bin.pause)), blind };
  const rejections = {
    wash: blind,
    judged: bars((bin) => bin.judged > 0),
    recognised: bars((bin) => bin.recognised && share(bin.rejected, bin)),
    rejected: bars((bin) => share(bin.rejected - bin.recognised, bin)),
    calibrated: lane.calibrated !== null && `M0 ${-lane.calibrated / ceiling}H${lane.length}`,
  };
  const pictures = lane.held.filter(hasImage).map((frame) => `M${frame.start + lane.length / lane.frames / 2} -0.5h0`).join("");
  return [
    lane.bins.some((bin) => bin.visibility !== null) && chart(lane, "visibility", "Visibility, to 100%", visibility),
    lane.recorded && chart(lane, "health", "Health", health),
    chart(lane, "rejections", `Rejected, to ${percent(ceiling)}`, rejections),
    pictures !== "" && chart(lane, "marks", "", { pictures }),
  ];
}

function binUnder(lane, plot, pointer) {
  const { left, width } = plot.querySelector("svg").getBoundingClientRect();
  const [at, reach] = [pointer.clientX - left, SNAP].map((pixels) => (pixels * lane.length) / width);
  const distance = (bin) => Math.max(bin.start - at, at - bin.end);
  const close = lane.bins.filter((bin) => distance(bin) < reach && bin.end - bin.start < reach);
  const choices = [close.filter((bin) => bin.health === "blind"), close.filter(hasTrouble), lane.bins];
  return nearest(choices.find((bins) => bins.length), distance);
}

/** A lane that opens frames. `pointAt` moves its cursor to a bin. */
function laneView(lane) {
  const [cursor, readout] = [element("i"), element("p", { className: "readout" })];
  const plot = element("div", { className: "plot", role: "slider", tabIndex: -1, ariaLabel: `Timeline ${laneName(lane)}` }, charts(lane));
  plot.append(element("div", { className: "cursor" }, cursor));
  let current = 0;
  const pointAt = (bin) => {
    current = lane.bins.indexOf(bin);
    readout.textContent = binInWords(lane, bin);
    Object.assign(plot, { ariaValueMax: lane.bins.length - 1, ariaValueNow: current, ariaValueText: readout.textContent });
    cursor.style.left = `${(50 * (bin.start + bin.end)) / lane.length}%`;
    return bin;
  };
  plot.onfocus = () => pointAt(lane.bins[current]);
  plot.onpointermove = (move) => pointAt(binUnder(lane, plot, move));
  plot.onclick = (click) => {
    const bin = pointAt(binUnder(lane, plot, click));
    if (click.target.closest(".marks")) showFrame(lane, nearest(lane.held.filter(hasImage), (frame) => Math.abs(frame.start - bin.start)));
    else viewBin(lane, bin);
  };
  plot.onkeydown = (press) => {
    if (press.altKey || byId("viewer").open) return;
    const differs = (bin) => bin.health !== lane.bins[current].health;
    const [before, after] = [lane.bins.slice(0, current).reverse(), lane.bins.slice(current + 1)];
    const along = (bins) => (press.shiftKey ? bins.find(differs) : bins[0]);
    const act = {
      ArrowLeft: () => along(before) && pointAt(along(before)),
      ArrowRight: () => along(after) && pointAt(along(after)),
      Home: () => pointAt(lane.bins[0]),
      End: () => pointAt(lane.bins.at(-1)),
      ArrowUp: () => view.previousElementSibling?.querySelector(".plot").focus(),
      ArrowDown: () => view.nextElementSibling?.querySelector(".plot").focus(),
      Enter: () => viewBin(lane, lane.bins[current]),
    }[press.key === " " ? "Enter" : press.key];
    if (act) press.preventDefault();
    act?.();
  };
  const blind = lane.bins.reduce((sum, bin) => sum + bin.blind, 0);
  const title = element(
    "h3",
    {},
    element("span", { title: lane.source ?? "" }, laneName(lane)),
    blind > 0 && element("span", { className: "bad" }, `blind for ${extentIn(lane, blind)}`),
    element("small", {}, lane.recorded ? counted(lane.frames, "frame") : "Frames with no box are not in this log, and neither is health."),
  );
  const ticks = (lane.frames < 20 ? [0, 1] : [0, 0.25, 0.5, 0.75, 1]).map((share) => share * lane.length);
  const times = ticks.map((tick) => element("span", {}, extentIn(lane, lane.timed ? tick : Math.round(tick))));
  const view = element("div", { className: "lane" }, title, readout, plot, element("div", { className: "times" }, times));
  return Object.assign(view, { pointAt });
}

function showLanes() {
  const query = fold(byId("lane-search").value);
  const found = lanes.filter((lane) => fold(`${lane.source ?? ""} ${laneName(lane)}`).includes(query));
  const shown = found.slice(0, laneLimit);
  byId("lanes").replaceChildren(...shown.map((lane) => (lane.view ??= laneView(lane))));
  byId("lanes").classList.toggle("many", lanes.length > 2);
  // The timeline is one stop for Tab, and arrows move within it.
  shown.forEach((lane, index) => (lane.view.querySelector(".plot").tabIndex = index ? -1 : 0));
  byId("lane-choice").hidden = lanes.length <= FIRST_LANES;
  byId("lane-count").value = `${grouped(shown.length)} of ${counted(found.length, "timeline")}, the most troubled first`;
  byId("more-lanes").hidden = shown.length === found.length;
}

byId("lane-search").oninput = showLanes;
byId("more-lanes").onclick = () => {
  const first = byId("lanes").children.length;
  laneLimit *= 8;
  showLanes();
  byId("lanes").children[first].querySelector(".plot").focus();
};

const cropped = data.events.filter((event) => event.crop);
const shortages = [
  [lanes.length, data.drive.timelines, "timeline"],
  [frameById.size, lanes.reduce((sum, lane) => sum + lane.frames, 0), "frame"],
  [data.pictures.length, data.drive.pictures, "picture"],
  [cropped.filter((event) => event.pictures.length).length, cropped.length, "card crop"],
].flatMap(([held, all, thing]) => (held < all ? `${grouped(held)} of ${counted(all, thing)}` : []));
byId("left-out").textContent = shortages.length
  ? `To stay small, this page holds ${shortages.join(", ")}. The figures count every frame. Review fewer log files to see more.`
  : "";

// One frame with all its boxes, and the crop of one box enlarged. A box is only ever drawn on its own frame.

const BOX_FIELDS = ["sequence", "box", "label", "reason", "confidence", "track", "probability"]; // held_frames.sql
const MAX_GAIN = 8;
const OVERLOOKED = "The detector was too unsure to report this box, but it may be real. This page has no card for it.";
const cropByKey = new Map(data.events.flatMap(({ run, pictures }) => pictures.map((crop) => [keyOf({ run, ...crop }), crop])));
const viewed = { lane: undefined, frame: undefined, boxes: [], chosen: undefined, size: [1, 1], zoomed: false, strip: undefined };
let gain = 1;

const gainInWords = () => (gain > 1 ? `Brightness ×${gain}` : "Brighten");
const rowsOf = (frame) => [...frame.boxes, ...frame.overlooked];
const verdictOf = ({ reason }) => ({ ok: "accepted", unmonitored: "unmonitored", overlooked: "overlooked" })[reason] ?? "rejected";

function brighten() {
  gain = gain < MAX_GAIN ? 2 * gain : 1;
  document.body.style.setProperty("--gain", gain);
  document.body.classList.toggle("bright", gain > 1);
  byId("brighten").lastChild.textContent = gainInWords();
  showPanel();
}

function frameName(lane, { number, path }) {
  return [laneName(lane), number !== null && `frame ${number}`, path].filter(Boolean).join(", ");
}

function placeAt(target, box, [width, height] = [1, 1]) {
  ["left", "top", "width", "height"].forEach((side, index) => (target.style[side] = `${(100 * box[index]) / (index % 2 ? height : width)}%`));
  return target;
}

/** The part of a crop that lies within its box. */
function cutOut(crop) {
  const [x, y, width, height] = crop.inside;
  return element("span", { className: "cut" }, placeAt(picture(crop), [-x, -y, 1, 1], [width, height]));
}

/** Where the log lacks the frame's size, the boxes of its lane give the least that it can be. */
function sizeOf(lane, frame) {
  if (frame.width > 0 && frame.height > 0) return [frame.width, frame.height];
  const boxes = [frame, ...lane.held].flatMap((other) => rowsOf(other).map((row) => row[1])).filter((box) => box?.length === 4);
  return [0, 1].map((axis) => 1.05 * boxes.reduce((most, box) => Math.max(most, box[axis] + box[axis + 2]), 1));
}

/** The nearest frame of the page that is earlier (-1) or later (1), and passes the test. */
function heldFrame(step, test = () => true) {
  const fits = (frame) => step * (frame.id - viewed.frame.id) > 0 && test(frame);
  return step > 0 ? viewed.lane.held.find(fits) : viewed.lane.held.findLast(fits);
}

function pictureNote(frame, drawn) {
  if (frame.image !== null) return "";
  const why = frame.pictured ? "This page has no room for the picture of this frame." : "The log has no picture of this frame.";
  return drawn ? `${why} Its boxes and their crops are drawn on an empty frame${frame.width ? "" : " of unknown size"}.` : why;
}

function showFrame(lane, frame, sequence = undefined, remark = "") {
  const boxes = rowsOf(frame).map(named(BOX_FIELDS)).map((box) => ({ ...box, key: keyOf({ run: lane.run, ...box }) }));
  const [size, drawn] = [sizeOf(lane, frame), boxes.filter(({ box }) => box?.length === 4)];
  if (lane !== viewed.lane) byId("viewer-lane").replaceChildren((viewed.strip = lane.bins ? laneView(lane) : ""));
  Object.assign(viewed, { lane, frame, boxes, size });
  for (const box of boxes) {
    const [className, onclick, name] = [verdictOf(box), () => chooseBox(box), box.label ?? "no prediction"];
    const verdict = element("small", {}, className === "rejected" ? `rejected: ${spaced(box.reason)}` : className);
    const words = [...chancesOf(box), box.track !== null && `track ${box.track}`].filter(Boolean).join(" · ");
    const crop = frame.image === null && cropByKey.get(box.key);
    box.row = element("button", { className, onclick, tabIndex: -1 }, element("b", {}, name), verdict, words && element("small", {}, words));
    box.outline = element("div", { className: `outline ${className}`, onclick }, crop ? cutOut(crop) : null, element("b", {}, name));
  }
  const largestFirst = drawn.toSorted((a, b) => b.box[2] * b.box[3] - a.box[2] * a.box[3]); // or small ones could not be clicked
  const whole = frame.image === null ? [] : [element("img", { src: data.pictures[frame.image], alt: "The frame", draggable: false })];
  byId("scene").replaceChildren(...whole, ...largestFirst.map((box) => placeAt(box.outline, box.box, size)));
  byId("stage").style.setProperty("--shape", drawn.length || frame.width ? size[0] / size[1] : 16 / 9);
  byId("viewer").classList.toggle("crop-only", frame.image === null && boxes.length > 0 && !drawn.length);
  byId("boxes").replaceChildren(...boxes.map((box) => box.row));
  byId("viewer-title").textContent = frameName(lane, frame) || "Frame";
  byId("viewer-note").textContent = `${remark} ${pictureNote(frame, drawn.length)}`;
  showFrameFacts(lane, frame, boxes.slice(0, frame.boxes.length));
  chooseBox(boxes.find((box) => box.sequence === sequence) ?? boxes.find((box) => cropByKey.has(box.key)));
  if (byId("viewer").open) return;
  byId("viewer").showModal();
  byId("viewer").focus(); // and not its first button, which would take Enter
}

function showFrameFacts(lane, frame, boxes) {
  const { health, explanation, problem, visibility, latency, overlooked, leftOut } = frame;
  const state = health && element("span", { className: health === "ok" ? "good" : "bad" }, `Health: ${health}`);
  byId("frame-health").replaceChildren(state ?? "", [explanation, problem].filter(Boolean).join(". "));
  const rejected = boxes.filter((box) => verdictOf(box) === "rejected").length;
  const known = [
    lane.timed && `at ${duration(frame.start)}`,
    visibility !== null && `visibility ${percent(visibility)}`,
    lane.bins && (boxes.length ? `${counted(boxes.length, data.words.unit)}, ${rejected} rejected` : `no ${data.words.unit}`),
    overlooked.length > 0 && `${overlooked.length + leftOut} overlooked${leftOut ? `, of which the log has the likeliest ${overlooked.length}` : ""}`,
    latency !== null && `latency ${latency} ms`,
  ];
  byId("frame-facts").replaceChildren(...known.filter(Boolean).map((fact) => element("span", {}, fact)));
  const bin = lane.bins?.find(({ id }) => id === frame.bin);
  if (bin) viewed.strip.pointAt(bin);
  const rejections = data.events.filter((event) => !event.accepted && event.bins.includes(frame.bin)).length;
  byId("to-rejections").hidden = !rejections;
  byId("to-rejections").lastChild.textContent = `Show ${counted(rejections, "rejection card")} from here`;
  for (const [id, target] of Object.entries(STEPS)) byId(id).disabled = !target();
}

function chooseBox(chosen) {
  viewed.chosen = chosen;
  for (const box of viewed.boxes) box.row.ariaCurrent = box.outline.ariaCurrent = box === chosen;
  if (chosen) byId("boxes").scrollTop = chosen.row.offsetTop - byId("boxes").clientHeight / 2;
  byId("enlarged").replaceChildren(chosen ? picture(cropByKey.get(chosen.key), chosen.reason === "overlooked" ? OVERLOOKED : "This page has no crop of it") : "");
  byId("to-card").hidden = !eventByKey.has(chosen?.key);
  const [width, height] = viewed.size;
  const [x, y, across, down] = (viewed.zoomed && chosen?.box) || [0, 0, width, height];
  const zoom = Math.max(1, Math.min(8, width / across / 2, height / down / 2));
  const offset = (middle) => Math.max(1 - zoom, Math.min(0, 0.5 - zoom * middle));
  placeAt(byId("scene"), [offset((x + across / 2) / width), offset((y + down / 2) / height), zoom, zoom]);
  Object.assign(byId("zoom"), { disabled: !chosen?.box, ariaPressed: viewed.zoomed });
}

function viewBin(lane, bin) {
  const frame = frameById.get(bin.frame) ?? nearest(lane.held, (held) => Math.abs(held.start - bin.start));
  if (!frame) return notify("This page has no room for the frames of this timeline. Review its log alone to see them.");
  const remark = `This page has no room for the frame ${placeIn(lane, bin.start)}. This is the nearest that it holds.`;
  showFrame(lane, frame, undefined, frame.id === bin.frame ? "" : remark);
}

function viewCursor() {
  const event = board.cursor;
  if (!event) return;
  const frame = frameById.get(event.frame);
  if (frame) return showFrame(lanes[frame.lane], frame, event.sequence);
  const alone = { ...named(FRAME_FIELDS)(FRAME_FIELDS.map(() => null)), number: event.number, path: event.path, image: null, overlooked: [] };
  alone.boxes = [BOX_FIELDS.map((name) => event[name])];
  showFrame({ run: event.run, source: event.source, camera: event.camera, held: [] }, alone, event.sequence);
  byId("viewer-note").textContent = `This page has no room for the rest of this frame, so it shows only this ${data.words.unit}.`;
}

const STEPS = {
  "earlier-frame": () => heldFrame(-1),
  "later-frame": () => heldFrame(1),
  "earlier-picture": () => heldFrame(-1, hasImage),
  "later-picture": () => heldFrame(1, hasImage),
};
for (const [id, target] of Object.entries(STEPS)) {
  byId(id).onclick = () => {
    const [frame, from] = [target(), viewed.frame];
    const skipped = Math.abs(frame.place - from.place) - 1;
    showFrame(viewed.lane, frame, undefined, skipped ? `Skipped ${counted(skipped, "frame")}.` : "");
  };
}
const leavingViewer = (act) => () => (byId("viewer").close(), act());
byId("viewer").onclose = () => (viewed.zoomed = false);
byId("viewer-close").onclick = () => byId("viewer").close();
byId("to-card").onclick = leavingViewer(() => goToCard(eventByKey.get(viewed.chosen.key)));
byId("to-rejections").onclick = leavingViewer(() => jumpTo({ view: "rejections", bin: String(viewed.frame.bin) }));
byId("brighten").onclick = brighten;
byId("zoom").onclick = () => {
  viewed.zoomed = !viewed.zoomed;
  chooseBox(viewed.chosen);
};

/** What a key does while the frame is shown. No key marks a card then. */
function viewerAction({ key, shiftKey, target }) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[key];
  const { boxes, chosen } = viewed;
  if (step) return () => chooseBox(boxes.at(chosen ? (boxes.indexOf(chosen) + step) % boxes.length : Math.min(step, 0)));
  if (key === "Enter" && target.matches("button:not(#boxes *)")) return undefined;
  const unit = shiftKey ? "picture" : "frame";
  const id = { ArrowLeft: `earlier-${unit}`, ArrowRight: `later-${unit}`, z: "zoom", b: "brighten", r: "to-rejections", Enter: "to-card" }[key];
  return id && (() => byId(id).hidden || byId(id).click());
}

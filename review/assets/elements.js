"use strict";
// The page's scripts are joined into one, in the order that _report.py gives.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const spaced = (code) => code.replaceAll("_", " ");
const grouped = (number) => number.toLocaleString("en");
const counted = (count, thing) => `${grouped(count)} ${thing}${count === 1 ? "" : /[sx]$/.test(thing) ? "es" : "s"}`;
const percent = (share) => `${Math.round(100 * share)}%`;
const chancesOf = (box) => ["probability", "confidence"].map((name) => box[name] !== null && `${name} ${box[name].toFixed(2)}`);
const tidy = (text) => text.trim().replace(/\s+/g, " ");
// Equal for spellings that `plausi adapt` takes for one name. Through upper case, "ß" becomes "ss".
const fold = (text) => tidy(text.normalize("NFKC").replaceAll("_", " ")).toUpperCase().toLowerCase();
const isOverlooked = ({ sequence }) => sequence < 0;
const labelOfClass = new Map(data.labels); // a detector's: [name, limit], such as "vehicle" for "car"
const margin = (event) => (event.score === null || event.threshold === null ? 0 : event.score - event.threshold);

/** The value that occurs most often, and how often. Of equally common ones it is the first. */
function commonest(values) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].reduce((best, entry) => (entry[1] > best[1] ? entry : best), [undefined, 0]);
}

/** Strings become text nodes, never markup. Children that are null or false are left out. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter((child) => child !== null && child !== false));
  return made;
}

function picture(crop, otherwise = "no crop") {
  if (!crop) return element("span", { className: "no-crop" }, otherwise);
  const alt = `${crop.label ?? "crop"} ${isOverlooked(crop) ? "overlooked" : crop.accepted ? "accepted" : "rejected"}`;
  return element("img", { loading: "lazy", draggable: false, src: data.images[crop.image], alt });
}

const leadPicture = (event) => picture(event.pictures[0], event.crop ? "no room for its crop" : undefined);

// Sources are shown without the folders that they all share.
const sources = [...data.lanes, ...data.events].map(({ source }) => source).filter(Boolean);
const sharedStart = sources.reduce((start, source) => {
  while (!source.startsWith(start) || source === start) start = start.replace(/[^/]*\/?$/, "");
  return start;
}, sources[0]);
const shortName = (source) => source.slice(sharedStart.length);

/** Shows a message until the next one. `offers` are [words, function], and become buttons. */
function notify(text, ...offers) {
  const close = () => (byId("notice").hidden = true);
  const button = ([words, act]) => element("button", { onclick: () => (close(), act()) }, words);
  const dismiss = element("button", { onclick: close, ariaLabel: "Close" }, "×");
  byId("notice").replaceChildren(element("span", {}, text), ...offers.map(button), dismiss);
  byId("notice").hidden = !text;
}

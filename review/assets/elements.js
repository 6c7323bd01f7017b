"use strict";
// The page's scripts are joined into one, in this order: elements, marks, detail, review.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const spaced = (code) => code.replaceAll("_", " ");
const grouped = (number) => number.toLocaleString("en");

/** Strings become text nodes, never markup. Children that are null or false are left out. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter((child) => child !== null && child !== false));
  return made;
}

function picture(crop) {
  if (!crop) return element("span", { className: "no-crop" }, "no crop");
  const alt = `${crop.label ?? "frame"} ${crop.accepted ? "accepted" : "rejected"}`;
  return element("img", { src: `data:image/jpeg;base64,${data.images[crop.image]}`, alt, title: alt });
}

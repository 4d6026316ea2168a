"use strict";
// Making and updating elements. Users' text enters the page as text nodes and attributes alone.

const $ = (id) => document.getElementById(id);

function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) made.setAttribute(name, value);
  }
  made.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return made;
}

const element = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) =>
  filled(document.createElementNS($("map").namespaceURI, tag), attributes, children);

/** Give an element these children, and leave alone what it has already: focus and selection stay. */
function show(id, ...children) {
  const focused = document.activeElement;
  patch($(id), element("div", {}, children));
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

/** Children by their `data-key`, or else by their kind and how many such came before. */
function keyed(parent) {
  const seen = new Map();
  return [...parent.childNodes].map((child) => {
    const kind = `${child.nodeName} ${child.dataset?.key ?? ""}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return [`${seen.get(kind)} ${kind}`, child];
  });
}

function patch(parent, model) {
  const [present, wanted] = [new Map(keyed(parent)), new Map(keyed(model))];
  for (const [key, child] of present) if (!wanted.has(key)) child.remove();
  let place = parent.firstChild;
  for (const [key, fresh] of wanted) {
    const child = present.get(key) ?? fresh;
    if (child.nodeType === Node.TEXT_NODE) {
      if (child.data !== fresh.data) child.data = fresh.data;
    } else if (!child.isEqualNode(fresh)) {
      for (const name of child.getAttributeNames()) if (!fresh.hasAttribute(name)) child.removeAttribute(name);
      for (const { name, value } of fresh.attributes) child.setAttribute(name, value);
      if (child.nodeName === "INPUT") child.value = fresh.value;
      patch(child, fresh);
    }
    if (child === place) place = place.nextSibling;
    else parent.insertBefore(child, place);
  }
}

/** The attribute that makes a click on an element change what is shown, as `View.set` does. */
const choosing = (changes) => ({ "data-set": JSON.stringify(changes) });
const link = (text, changes) => element("button", { class: "link", ...choosing(changes) }, text);
const sentences = (...parts) => parts.filter(Boolean).join(" ");
const note = (...parts) => element("p", { class: "note" }, sentences(...parts));
const joined = (parts, between) => parts.map((part, i) => [i > 0 && between, part]);

"use strict";
// Text, colours and elements. Users' text enters the page through `element` alone, as text nodes.

const $ = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const whole = (value) => Math.round(value).toLocaleString("en-US");
const counted = (value, one, many = `${one}s`) =>
  `${whole(value)} ${Math.round(value) === 1 ? one : many}`;

function figure(value) {
  if (value === null) return "unknown";
  if (Array.isArray(value)) return value.map(figure).join(", ");
  if (typeof value === "object") return JSON.stringify(value);
  if (typeof value !== "number") return String(value);
  if (Number.isInteger(value) || Math.abs(value) >= 1000) return whole(value);
  return Math.abs(value) < 1e-3 ? value.toExponential(2) : String(Number(value.toPrecision(3)));
}

/** Times in seconds, shown as UTC dates or as plain step numbers. */
class Clock {
  constructor(dated) {
    this.dated = dated;
    this.type = dated ? "date" : "linear";
  }

  // Dates go to the charts as text, since a number would be shifted into the viewer's zone.
  toAxis = (time) => (this.dated ? new Date(time * 1000).toISOString().slice(0, -1) : time);

  fromAxis(value) {
    if (!this.dated) return Number(value);
    const [day, time = "00:00"] = value.split(/[ T]/);
    return Date.parse(`${day}T${time.length === 2 ? `${time}:00` : time}Z`) / 1000;
  }

  text(time) {
    if (!this.dated) return time.toLocaleString("en-US", { maximumFractionDigits: 6 });
    return this.toAxis(time).slice(0, 19).replace("T", " ");
  }
}

const GREY = "#b4bcc6";
// Ten distinct hues first, then darker and lighter relatives.
const PALETTE = [
  "#2f7bbf", "#f08a24", "#35a06b", "#d9484f", "#8a63c4", "#22b0bd", "#e377b5", "#b5a622",
  "#96644a", "#27487a", "#8cc152", "#9e2a5e", "#79b4ea", "#f5be4f", "#146b5c", "#f09a8c",
  "#b9a0e3", "#b8500f", "#7ad0b0", "#5a3a8e",
];

/** Colours that stay with their communities through zooms and refreshes. */
class Colours {
  given = new Map();

  of = (id) => this.given.get(id) ?? GREY;

  /** Give each of `ids` its own colour; when none is free, take one from an id not among them. */
  share(ids) {
    for (const id of ids.filter((id) => !this.given.has(id))) {
      if (this.given.size === PALETTE.length) {
        this.given.delete([...this.given.keys()].find((other) => !ids.includes(other)));
      }
      const taken = new Set(this.given.values());
      this.given.set(id, PALETTE.find((colour) => !taken.has(colour)));
    }
  }
}

const faded = (colour, opacity) => colour + Math.round(opacity * 255).toString(16).padStart(2, "0");

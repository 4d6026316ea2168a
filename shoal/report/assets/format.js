// Numbers, times and colours as the page shows them.

const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const whole = (value) => WHOLE.format(value);
const counted = (value, one, many = `${one}s`) => `${whole(value)} ${Math.round(value) === 1 ? one : many}`;
const percent = (share) => `${Math.round(share * 100)}%`;
const clipped = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);

function figure(value) {
  if (value === null) return "unknown";
  if (Array.isArray(value)) return value.map(figure).join(", ");
  if (typeof value === "object") return JSON.stringify(value);
  if (typeof value !== "number") return String(value);
  if (Number.isInteger(value) || Math.abs(value) >= 1000) return whole(value);
  return Math.abs(value) < 1e-3 ? value.toExponential(2) : String(Number(value.toPrecision(3)));
}

const [MINUTE, HOUR, DAY] = [60, 3600, 86400];
const ELAPSED_TICKS = [1, 10, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY];
const iso = (time) => new Date(Math.round(time * 1000)).toISOString().slice(0, -1);

/** Times in seconds: as UTC "dates", as days and hours "elapsed" from day 1, or as "steps". */
class Clock {
  /** Times are written no finer than `start` and the `pace` of snapshots need. */
  constructor(kind, start = 0, pace = 1) {
    this.kind = kind;
    this.dated = kind === "dates";
    const exactTo = (unit) => start % unit === 0 && pace % unit === 0;
    this.digits = exactTo(DAY) ? 0 : exactTo(MINUTE) ? 5 : exactTo(1) ? 8 : 12;
  }

  // Dates go to the charts as text, since a number would be shifted into the viewer's zone.
  toAxis = (time) => (this.dated ? iso(time) : time);
  fromAxis = (value) => (this.dated ? this.read(value) : Number(value));

  /** The day and the time of day, or a step's number alone. */
  parts(time) {
    if (this.kind === "steps") return [String(Number(time.toFixed(6)))];
    const [date, hour] = iso(time).split("T");
    const day = this.dated ? date : `day ${Math.floor(time / DAY) + 1}`;
    const digits = time % MINUTE ? Math.max(this.digits, 8) : time % DAY ? Math.max(this.digits, 5) : this.digits;
    return digits ? [day, hour.slice(0, digits)] : [day];
  }

  text = (time) => this.parts(time).join(" ");

  /** The time that `text` wrote, or that a viewer typed in its form; NaN if it is none. */
  read(text) {
    if (this.kind === "steps") return text.trim() ? Number(text) : NaN;
    const form = this.dated ? /^(\d{4}-\d\d-\d\d)(?:[ T]+([\d:.]+))?$/ : /^(?:day *)?(\d+)(?: +([\d:.]+))?$/i;
    const [, day, hour = "0"] = form.exec(text.trim()) ?? [];
    const midnight = this.dated ? Date.parse(`${day}T00:00Z`) / 1000 : (day - 1) * DAY;
    return midnight + sum(hour.split(":").map((part, i) => part * [HOUR, MINUTE, 1][i]));
  }

  length(seconds) {
    if (this.kind === "steps") return counted(seconds, "step");
    const [unit, name] = [[DAY, "d"], [HOUR, "h"], [MINUTE, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
    return `${figure(seconds / unit)} ${name}`;
  }

  /** The settings of an axis from `first` to `last` with up to `most` ticks. */
  axis(first, last, most) {
    if (this.dated) return { type: "date", nticks: most };
    if (this.kind === "steps") return { type: "linear", nticks: most, tickformat: "~f" };
    const least = (last - first) / most;
    const step = ELAPSED_TICKS.find((size) => size >= least) ?? Math.ceil(least / DAY) * DAY;
    const tickvals = [];
    for (let time = Math.ceil(first / step) * step; time <= last; time += step) tickvals.push(time);
    const coarse = new Clock(this.kind, 0, step);
    return { type: "linear", tickvals, ticktext: tickvals.map((time) => coarse.parts(time).reverse().join("<br>")) };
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

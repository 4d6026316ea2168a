// A run as it was sent, and one period of it at one level.

class Run {
  #logs = new Map();
  #numbers = null;

  constructor(payload) {
    Object.assign(this, payload);
    this.clock = new Clock(payload.clock, payload.span[0], payload.pace ?? 1);
    this.sampled = payload.share < 1;
    /** Whether snapshots were counted. A table of labels does not tell of them. */
    this.counted = payload.counts.snapshots.at(-1) > 0;
    /** The numbers of the levels that have a log, finest first. */
    this.numbered = Object.keys(payload.logs).filter((level) => level !== "main");
  }

  log(level) {
    return entry(this.#logs, level, () => new Log(this.logs[level], 1 / this.share));
  }

  /** A node's place in the logs, or undefined. */
  number(name) {
    if (!this.#numbers) {
      this.#numbers = new Map();
      this.names.forEach((each, node) => this.#numbers.set(each, node));
    }
    return this.#numbers.get(name);
  }

  /** The id that a name holds and, in a two-mode graph, its side. */
  parts(name) {
    if (!this.sided) return { id: name };
    const colon = name.indexOf(":");
    return { id: name.slice(colon + 1), side: name.slice(0, colon) };
  }

  /** The start of the window nearest to a time. */
  snapped(time) {
    const [first] = this.span;
    if (!this.pace) return time;
    if (this.counted && this.counts.stride === 1) {
      const times = this.counts.time;
      const near = times[bisect(times.length, (i) => times[i] >= time - this.pace / 2)];
      if (near <= time + this.pace / 2) return near;
    }
    const pace = this.counted ? this.pace : Math.min(this.pace, 1);
    return Number((first + Math.round((time - first) / pace) * pace).toFixed(6));
  }
}

class Period {
  /** The range that was `asked` for is widened to times at which the log is exact. */
  constructor(run, level, asked) {
    const log = run.log(level);
    const [start, end] = [log.exact(asked[0], Math.floor), log.exact(asked[1], Math.ceil)];
    Object.assign(this, { run, level, log, asked, start, end, clock: run.clock });
    this.whole = start <= run.span[0] && end >= run.span[1];
    /** Whether the events tell of the communities that are shown. */
    this.eventful = level === "main" && !run.events_apart;
    this.sizes = log.sizes(start, end);
    this.groups = log.grouped(end);
    this.communities = [...this.sizes]
      .map(([id, { times, sizes }]) => ({
        id,
        size: sizes.at(-1),
        peak: largest(sizes),
        ended: sizes.at(-1) ? null : times.at(-1),
        area: sum(sizes.map((size, i) => size * ((times[i + 1] ?? end + (run.pace ?? 1)) - times[i]))),
      }))
      .sort((a, b) => b.size - a.size || b.peak - a.peak || a.id - b.id);
    const ended = this.communities.filter(({ size }) => !size);
    this.last = log.lastMembers(new Map(ended.map(({ id, ended }) => [id, ended])));
    this.events = run.events.entries.filter(({ time }) => time >= start && time <= end);
    /** Whether no event of the period was left out. */
    this.allEvents = run.events.complete_after === null || start > run.events.complete_after;
  }

  /** A community's members at the end, or its last ones if it has none then. */
  members = (id) => this.groups.get(id) ?? this.last.get(id) ?? [];

  /** The period's changes, or its revisions, counted by kind. */
  eventCounts(revised, concerns = null) {
    if (this.whole && !concerns) return this.run.events[revised ? "revisions" : "counts"];
    const counts = {};
    for (const event of this.events) {
      if (event.revised === revised && (!concerns || concerns(event))) counts[event.kind] = (counts[event.kind] ?? 0) + 1;
    }
    return counts;
  }

  /** The snapshots and edges of the period, and whether those figures are exact. */
  volume() {
    const { time, snapshots, edges, stride } = this.run.counts;
    const [before, last] = [(i) => time[i] >= this.start, (i) => time[i] > this.end].map((f) => bisect(time.length, f) - 1);
    const gain = (values) => (values[last] ?? 0) - (values[before] ?? 0);
    return { snapshots: gain(snapshots), edges: gain(edges), exact: stride === 1 || this.whole };
  }

  /** What a panel that shows moves must say if the period's were thinned: `consequence` ends it. */
  nettedNote(consequence) {
    const { log, clock } = this;
    if (!log.netted(this.start)) return "";
    return `Up to ${clock.text(log.grid.until)}, moves are netted over steps of ${clock.length(log.grid.step)}${consequence}.`;
  }

  sampledNote(what) {
    return this.run.sampled ? `${what} from one node in ${whole(1 / this.run.share)}.` : "";
  }
}

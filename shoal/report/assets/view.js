// What the viewer has chosen, which lives in the address, and the drawing of all panels from it.

const TABLES = ["events", "movers", "communities", "members", "moves", "links"];
const MOST_KNOWN_LANES = 500;
const LANES_FOR_THE_END = 14; // so that a young community is not lost among those that ended

function readChoice() {
  const query = new URLSearchParams(location.hash.slice(1));
  const number = (name) => (query.get(name) && Number.isFinite(Number(query.get(name))) ? Number(query.get(name)) : null);
  return {
    graph: query.get("graph"),
    level: query.get("level") ?? "main",
    from: number("from"),
    to: number("to"),
    community: number("community"),
    open: query.get("open")?.split("-").map(Number) ?? [],
    node: query.get("node"),
    revisions: query.has("revisions"),
  };
}

function address({ level, open, revisions, ...rest }) {
  const fields = { ...rest, level: level === "main" ? null : level, open: open.join("-") || null, revisions: revisions ? "shown" : null };
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== null))}`;
}

class View {
  choice = readChoice();
  tables = Object.fromEntries(TABLES.map((id) => [id, new Table(id)]));
  live = null;
  run = null;
  colours = new Colours();
  /** The ids that have had a lane, from top to bottom. */
  lanes = [];
  /** The node that is shown while none is chosen. */
  example = null;

  /** Take the run to draw, or with null only a `message`. */
  load(payload, details = {}, message = "") {
    this.run = payload && new Run(payload);
    this.details = payload && new Details(this.run, details);
    $("message").textContent = message;
  }

  /** Change the choice, and with it the address. */
  set(changes, { replace = false } = {}) {
    const choice = { ...this.choice, ...("level" in changes && { community: null, open: [] }), ...changes };
    if (address(choice) !== address(this.choice)) history[replace ? "replaceState" : "pushState"](null, "", address(choice));
    this.follow();
  }

  /** Show what the address asks for. */
  follow() {
    const before = this.choice;
    this.choice = readChoice();
    const changed = Object.keys(before).filter((name) => String(before[name]) !== String(this.choice[name]));
    if (changed.includes("graph") && this.live) return this.live.switched();
    if (!this.run || !changed.length) return;
    if (changed.includes("node")) this.tables.moves.page = 0;
    if (changed.includes("open")) this.tables.links.page = 0;
    if (changed.every((name) => name === "node" || name === "open")) {
      drawMap(this);
      return drawNode(this);
    }
    for (const table of Object.values(this.tables)) table.page = 0;
    this.draw();
  }

  /** Show a period, cut to the run. An end at the run's own stays with it as the run goes on. */
  zoomTo(start, end) {
    const [first, last] = this.run.span;
    [start, end] = [Math.min(start, end), Math.max(start, end)].map((time) => this.run.snapped(time));
    this.set({ from: start > first ? Math.min(start, last) : null, to: end < last ? Math.max(end, first) : null });
  }

  /** Make the period `factor` times as long, and move it by `shift` times its length. */
  nudge(factor, shift) {
    const [[start, end], [first, last]] = [this.period.asked, this.run.span];
    const pace = this.run.pace ?? 1;
    const length = Math.min(last - first, Math.max(factor * (end - start), factor > 1 ? end - start + 2 * pace : pace));
    const middle = (start + end) / 2 + Math.sign(shift) * Math.max(Math.abs(shift) * length, pace);
    const from = Math.max(first, Math.min(middle - length / 2, last - length));
    this.zoomTo(from, from + length);
  }

  /** The level and the range that are asked for, or the nearest that the run has. */
  frame() {
    const { run, choice } = this;
    const [first, last] = run.span;
    const level = run.numbered.includes(choice.level) ? choice.level : "main";
    const range = [Math.max(choice.from ?? first, first), Math.min(choice.to ?? last, last)];
    const held = range[0] <= range[1];
    show("period-note", sentences(
      !held && "The period that was asked for lies outside what is held, so the whole run is shown.",
      level !== choice.level && "The level that was asked for does not exist, so the main one is shown.",
    ));
    return new Period(run, level, held ? range : run.span);
  }

  /** The communities that get a lane and a colour: the chosen one, the largest at the end, then over time. */
  leading() {
    const { communities } = this.period;
    const last = new Set(communities.slice(0, LANES_FOR_THE_END).filter(({ size }) => size));
    const chosen = ({ id }) => id === this.choice.community;
    const ranked = [...communities].sort((a, b) => chosen(b) - chosen(a) || last.has(b) - last.has(a) || b.area - a.area);
    return ranked.slice(0, PALETTE.length).map(({ id }) => id);
  }

  draw() {
    this.drawTop();
    if (this.run) this.drawRest();
  }

  /** The panels that the first screen shows. */
  drawTop() {
    const { run } = this;
    $("run").hidden = $("controls").hidden = $("tiles").hidden = !run;
    $("message").hidden = Boolean(run);
    this.period = run && this.frame();
    if (!run) return;
    const shown = this.leading();
    this.colours.share(shown);
    if (this.lanes.length > MOST_KNOWN_LANES) this.lanes = this.lanes.filter((id) => shown.includes(id));
    shown.sort((a, b) => a - b);
    this.drawControls();
    fillTiles(this);
    drawAlluvial(this, shown);
    this.listenToDiagram();
    drawMap(this);
    fillCommunities(this);
  }

  drawRest() {
    const { run } = this;
    drawSizes(this, this.leading());
    fillEvents(this);
    const movers = fillMovers(this);
    fillMembers(this);
    this.drawParameters();
    if (this.example === null || run.number(this.example) === undefined) {
      this.example = run.names[movers[0]?.node] ?? run.names.find((name) => name !== null) ?? null;
    }
    drawNode(this);
  }

  drawControls() {
    const { run, period, choice } = this;
    for (const [id, time] of [["from", period.start], ["to", period.end]]) {
      if (!$(id).dataset.typing) $(id).value = run.clock.text(time);
      $(id).classList.toggle("fine", run.clock.text(time).includes("."));
    }
    show("zone", run.clock.dated && "UTC");
    const idle = { earlier: period.start <= run.span[0], later: period.end >= run.span[1], "zoom-out": period.whole };
    idle.unzoom = choice.from === null && choice.to === null;
    for (const [id, off] of Object.entries(idle)) $(id).setAttribute("aria-disabled", off);
    const title = (level) => `Level ${level}${level === "0" ? ", the finest" : Number(level) >= run.levels - 1 ? ", the coarsest" : ""}`;
    const levels = run.numbered.filter((level) => level < run.levels || level === period.level);
    const option = (value, text) => element("option", { value }, text);
    const main = run.main === null ? "The coarsest at each time" : `Main level (ends as level ${run.main})`;
    show("level", option("main", main), levels.map((level) => option(level, title(level))));
    Object.assign($("level"), { value: period.level, hidden: !run.numbered.length });
    $("revisions").checked = choice.revisions;
    show("following", choice.community !== null && ["Following ", chip(choice.community, this), " ", link("show all", { community: null })]);
  }

  drawParameters() {
    const { run } = this;
    $("learned").hidden = !run.counted;
    const hint = "Labels alone do not hold them. Report on the log of edges, or on JSON Lines output.";
    show("parameters-note", !run.counted && !this.live && hint);
    if (!run.counted) return;
    fillParameters(run);
    drawTrends(this.period);
  }

  listenToDiagram() {
    const chart = $("alluvial");
    if (chart.dataset.listening) return;
    chart.dataset.listening = "yes";
    chart.on("plotly_relayout", (change) => {
      const range = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
      if (range[0] === undefined) return;
      const before = this.period;
      this.zoomTo(...range.map(this.run.clock.fromAxis));
      // A drag that comes to the same period has still moved the axis.
      if (before === this.period) this.draw();
    });
    chart.on("plotly_click", ({ points: [{ data }] }) => {
      if (typeof data.meta === "number") this.set({ community: data.meta === this.choice.community ? null : data.meta });
    });
  }
}

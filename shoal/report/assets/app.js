// Start-up, what the viewer has chosen, and the live page's refresh.

const COLUMN_PIXELS = 72;
const SIZE_POINTS = 240;
const MOST_MATCHES = 12;
const REFRESH_MS = 2000;
const REST_FACTOR = 10; // A refresh is followed by a rest this many times as long as its request.
const PATIENCE_MS = 30000;

class View {
  run = null;
  zoom = null;
  community = null;
  node = null;
  colours = new Colours();

  constructor(live) {
    this.live = live;
  }

  concerns = (...ids) => this.community === null || ids.includes(this.community);

  pickCommunity(id) {
    this.community = id === this.community ? null : id;
    this.draw();
  }

  pickNode(name) {
    $("search").value = this.node = name;
    this.drawNode();
    $("node").scrollIntoView({ block: "nearest" });
  }

  zoomTo(range) {
    const [first, last] = this.run.span;
    const zoom = range && [Math.max(range[0], first), Math.min(range[1], last)];
    this.zoom = zoom && zoom[0] < zoom[1] ? zoom : null;
    this.draw();
  }

  /** The communities that get a lane and a colour: the chosen one, then the largest over time. */
  leading(sizes) {
    const areas = [...sizes].map(([id, row]) => [id, sum(row)]).filter(([, area]) => area > 0);
    areas.sort((a, b) => (b[0] === this.community) - (a[0] === this.community) || b[1] - a[1]);
    return areas.slice(0, PALETTE.length).map(([id]) => id);
  }

  async draw() {
    const { run } = this;
    $("run").hidden = !run;
    $("message").hidden = Boolean(run);
    if (!run) return;
    const range = this.zoom ?? run.span;
    const times = run.columns(...range, SIZE_POINTS);
    const sizes = run.sizes(times);
    const shown = this.leading(sizes);
    this.colours.share(shown);
    // In order of id, the lanes stay in place when one community outgrows another.
    shown.sort((a, b) => a - b);
    const columns = run.columns(...range, Math.max(5, Math.round($("alluvial").clientWidth / COLUMN_PIXELS)));
    const { squeezed } = drawAlluvial(run, columns, shown, this);
    drawSizes(run, times, sizes, shown, this);
    fillEvents(run, range, this);
    const movers = run.movers(...range).filter(({ from, to }) => this.concerns(from, to));
    fillMovers(run, movers, this);
    const biggest = fillCommunities(run, times, sizes, this);
    fillMembers(run, this.community ?? biggest, times.at(-1), this);
    this.drawParameters();
    this.explain(range, squeezed);
    this.node ??= movers[0]?.name ?? run.names.find((name) => name !== null);
    await this.drawNode();
  }

  drawParameters() {
    const known = this.run.totals.snapshots > 0;
    $("learned").hidden = !known;
    const hint = "Labels alone do not hold them. Report on the edge log, or on JSON Lines output.";
    $("parameters-note").textContent = known || this.live ? "" : hint;
    if (!known) return;
    fillParameters(this.run);
    drawTrends(this.run);
  }

  explain([start, end], squeezed) {
    const { clock, grid, share } = this.run;
    $("period").textContent = `${clock.text(start)} to ${clock.text(end)}${clock.dated ? " UTC" : ""}`;
    $("unzoom").hidden = !this.zoom;
    const chosen = this.community === null ? [] : [chip(this.community, this), " is chosen; click it to see all"];
    $("hint").replaceChildren(...(chosen.length ? chosen : ["drag to zoom; click a bar to follow a community"]));
    const notes = [
      start === end && "There is only one moment to show.",
      squeezed && `The ${PALETTE.length} largest communities are to scale; the grey band of the others is narrowed.`,
      grid && start < grid.until &&
        `Up to ${clock.text(grid.until)}, a node's moves are netted over steps of ${figure(grid.step)}${clock.dated ? " s" : ""}.`,
      share < 1 && `Sizes and flows are estimated from one node in ${whole(1 / share)}.`,
    ];
    $("alluvial-note").textContent = notes.filter(Boolean).join(" ");
  }

  /** Show the node that best matches what was typed. A sample may lack it; the daemon does not. */
  async drawNode() {
    const { run, node: text } = this;
    const matches = text ? run.search(text) : [];
    let found = run.node(text);
    if (!found && text && run.share < 1) found = await ask("nodes", { id: text }).catch(() => null);
    if (text !== this.node) return;
    found ??= matches.length ? run.node(matches[0]) : null;
    const rest = $("search").value ? matches.filter((name) => name !== found?.node) : [];
    $("matches").replaceChildren(...rest.slice(0, MOST_MATCHES).map((name) => nameButton(name, this)));
    $("node").replaceChildren(...(found ? describeNode(run, found, this) : [text ? "No node has this name." : ""]));
    $("node-chart").style.visibility = found ? "" : "hidden";
    if (found) drawStays(run, found.history, this.colours);
  }
}

async function unpack(id) {
  const bytes = Uint8Array.from(atob($(id).textContent), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

async function ask(path, query = {}) {
  if ($("graphs").options.length) query.key = $("graphs").value;
  const answer = await fetch(`${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!answer.ok) throw new Error(`${path}: ${answer.status}`);
  return answer.json();
}

let view;

async function show(payload) {
  view.run = payload && new Run(payload);
  await view.draw();
  const chart = $("alluvial");
  if (!chart.on || chart.dataset.listening) return;
  chart.dataset.listening = "yes";
  chart.on("plotly_relayout", (change) => {
    const range = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
    if (range[0] !== undefined) view.zoomTo(range.map((value) => view.run.clock.fromAxis(value)));
  });
  chart.on("plotly_click", ({ points: [{ data }] }) => {
    if (typeof data.meta === "number") view.pickCommunity(data.meta);
  });
}

function showStatus(problem) {
  Object.assign($("status"), { hidden: false, textContent: problem ?? "ready", className: problem ? "bad" : "" });
}

function showGraphs(keys, chosen) {
  const select = $("graphs");
  if (String([...select.options].map(({ value }) => value)) !== String(keys)) {
    select.replaceChildren(...keys.map((key) => new Option(key, key)));
  }
  select.hidden = !keys.length;
  select.value = chosen;
}

/** Fetch and draw the daemon's state. Returns how long the daemon took to answer. */
async function refresh() {
  const [asked, started] = [view, performance.now()];
  const state = await ask("live.json").catch(() => null);
  const took = performance.now() - started;
  if (asked !== view) return took;
  showStatus(state ? state.not_ready && `not ready: ${state.not_ready}` : "the daemon does not answer");
  if (!state) return 0;
  showGraphs(state.graphs, state.key);
  fillTiles(state.run?.totals, state.pulse.at(-1));
  $("pulse").hidden = false;
  drawPulse(state.pulse);
  // A redraw would cancel a drag that is under way.
  if (!document.querySelector(".dragcover")) await show(state.run);
  return took;
}

async function keepRefreshing() {
  let took = 0;
  try {
    if (!document.hidden) took = await refresh();
  } finally {
    setTimeout(keepRefreshing, Math.max(REFRESH_MS, REST_FACTOR * took));
  }
}

async function start() {
  document.head.append(element("script", {}, await unpack("library")));
  view = new View(!$("data").textContent);
  $("unzoom").onclick = () => view.zoomTo(null);
  $("search").oninput = ({ target }) => {
    view.node = target.value;
    view.drawNode();
  };
  $("graphs").onchange = () => {
    view = new View(true);
    $("search").value = "";
    refresh();
  };
  if (view.live) {
    $("message").textContent = "Waiting for the first snapshot.";
    await keepRefreshing();
  } else {
    const payload = JSON.parse(await unpack("data"));
    fillTiles(payload.totals);
    await show(payload);
  }
  document.body.dataset.drawn = "yes";
}

start().catch((error) => {
  Object.assign($("message"), { hidden: false, textContent: `This page could not be drawn: ${error}` });
  throw error;
});

// The line charts and a node's timeline.

const AXIS = { gridcolor: "#edf0f3", zeroline: false, fixedrange: true, automargin: true };
const PAUSE_FACTOR = 5; // times the usual gap between samples
const MOST_ROW_LABELS = 12;
const MOST_POINTS = 500; // of a line, which is about its length in pixels
const TICK_PIXELS = 80;
const NARROW_PIXELS = 560;
const TOUCH = matchMedia("(pointer: coarse)");
const [INSIDE, BETWEEN] = PALETTE;

/** Users' text for Plotly, which reads tags and entities in what it is given. */
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function plot(id, traces, layout) {
  Plotly.react(
    id,
    traces.map((trace) => ({ showlegend: false, ...trace })),
    {
      width: $(id).clientWidth,
      height: $(id).clientHeight,
      font: { family: "system-ui, sans-serif", size: 11, color: "#5c6977" },
      margin: { l: 8, r: 12, t: 6, b: 8 },
      dragmode: false,
      hovermode: "closest",
      hoverlabel: { bgcolor: "#1c2733", bordercolor: "#1c2733", font: { color: "#fff", size: 12 } },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      ...layout,
      xaxis: { ...AXIS, showgrid: false, ticks: "outside", tickcolor: GREY, tickangle: 0, ...layout.xaxis },
      yaxis: { ...AXIS, exponentformat: "SI", ticklabelstandoff: 4, ...layout.yaxis },
    },
    { displayModeBar: false, showTips: false, doubleClick: false },
  );
}

/** An axis that spans a period and a margin. A single moment stands in the middle, with one tick. */
function timeAxis(id, { clock, start, end }, margin = (end - start) / 200) {
  const axis = clock.axis(start, end, Math.max(3, Math.floor($(id).clientWidth / TICK_PIXELS)));
  const [spare, ticks] = start < end ? [margin, {}] : [0.5, { tickvals: [clock.toAxis(start)], ticktext: [clock.text(start)] }];
  return { ...axis, range: [start - spare, end + spare].map(clock.toAxis), ...ticks };
}

/** Draw `series` over a period: each has `times`, `values`, a `colour`, and perhaps a `name` and a `step`. */
function drawLines(id, period, series, yaxis = {}) {
  const traces = series.map(({ times, values, colour, name = "", step, ...rest }) => ({
    x: times.map(period.clock.toAxis),
    y: values,
    text: times.map(period.clock.text),
    name,
    mode: times[0] < times.at(-1) ? "lines" : "markers",
    line: { color: colour, width: 1.8, shape: step ? "hv" : "linear" },
    marker: { color: colour },
    hovertemplate: `${name && `${name}: `}%{y:,.6~g}<br>%{text}<extra></extra>`,
    ...rest,
  }));
  plot(id, traces, { xaxis: timeAxis(id, period), yaxis: { rangemode: "tozero", ...yaxis } });
}

/** The places of the points that a line needs: in each pixel, its lowest, its highest and its last. */
function visible(times, values, { start, end }) {
  if (times.length <= MOST_POINTS) return [...times.keys()];
  const pixels = new Map();
  times.forEach((time, i) => {
    const kept = entry(pixels, Math.floor((MOST_POINTS * (time - start)) / (end - start)), () => [i, i, i]);
    if (values[i] < values[kept[0]]) kept[0] = i;
    if (values[i] > values[kept[1]]) kept[1] = i;
    kept[2] = i;
  });
  return [...new Set([0, ...[...pixels.values()].flat()])].sort((a, b) => a - b);
}

function drawSizes({ period, colours, choice }, shown) {
  const series = shown.map((id) => {
    const { times, sizes } = period.sizes.get(id);
    const points = visible(times, sizes, period).map((i) => [times[i], sizes[i]]);
    if (times[0] > period.start) points.unshift([times[0], 0]);
    if (sizes.at(-1) && times.at(-1) < period.end) points.push([period.end, sizes.at(-1)]);
    return {
      name: `community ${id}`,
      colour: colours.of(id),
      opacity: choice.community === null || choice.community === id ? 1 : 0.2,
      step: true,
      times: points.map(([time]) => time),
      values: points.map(([, size]) => size),
    };
  });
  drawLines("sizes", period, series);
  show("sizes-note", sentences(
    period.communities.length > shown.length && `These are ${shown.length} of ${whole(period.communities.length)} communities: the largest at the end, then over the period.`,
    period.nettedNote(", so a change shows at the end of its step"),
    period.sampledNote("They are estimated"),
  ));
}

/** A line through the samples of a period, broken at each long pause, such as a night. */
function broken(times, values, period) {
  const gaps = times.slice(1).map((time, i) => time - times[i]).sort((a, b) => a - b);
  const pause = Math.max(PAUSE_FACTOR * gaps[Math.floor(0.9 * gaps.length)], (2 * (period.end - period.start)) / MOST_POINTS);
  const first = Math.max(bisect(times.length, (i) => times[i] > period.start) - 1, 0);
  const last = bisect(times.length, (i) => times[i] >= period.end) + 1;
  [times, values] = [times.slice(first, last), values.slice(first, last)];
  const points = visible(times, values, period).flatMap((i, place, all) => {
    const before = times[all[place - 1]];
    return [...(times[i] - before > pause ? [[before, null]] : []), [times[i], values[i]]];
  });
  return { times: points.map(([time]) => time), values: points.map(([, value]) => value) };
}

function drawTrends(period) {
  const { trends, counts } = period.run;
  const pair = (inside, between) => [
    { name: "inside (P)", colour: INSIDE, showlegend: true, ...broken(trends.time, inside, period) },
    { name: "between (Q)", colour: BETWEEN, showlegend: true, ...broken(trends.time, between, period) },
  ];
  const estimated = trends.P01.some((chance) => chance !== null);
  $("onsets").parentNode.hidden = $("lasting").parentNode.hidden = !estimated;
  if (estimated) {
    const range = decades(trends);
    const logarithmic = { type: "log", tickformat: ".0e", dtick: Math.ceil((range[1] - range[0]) / 5), range };
    drawLines("onsets", period, pair(trends.P01, trends.Q01), logarithmic);
    drawLines("lasting", period, pair(trends.P11, trends.Q11), { range: [0, 1.02] });
  }
  const gain = (values, i) => values[i] - (values[i - 1] ?? 0);
  const activity = counts.time.map((_, i) => gain(counts.edges, i) / gain(counts.snapshots, i));
  drawLines("activity", period, [{ colour: INSIDE, ...broken(counts.time, activity, period) }]);
}

/** The powers of ten between which the chances of an onset lie. */
function decades({ P01, Q01 }) {
  const powers = [...P01, ...Q01].filter((chance) => chance > 0).map(Math.log10);
  if (!powers.length) return [-1, 0];
  return [Math.floor(Math.min(...powers)) - 0.05, Math.ceil(Math.max(...powers)) + 0.05];
}

function drawPulse({ pulse, not_ready: doubtful }) {
  $("pulse").hidden = !pulse.length;
  if (!pulse.length) return;
  const times = pulse.map(({ time }) => time);
  const period = { clock: new Clock("dates"), start: times[0], end: times.at(-1) };
  const area = (name, colour) => [{ times, values: pulse.map((each) => each[name]), colour, fill: "tozeroy", fillcolor: faded(colour, 0.12) }];
  drawLines("throughput", period, area("throughput", INSIDE));
  drawLines("lag", period, area("lag", BETWEEN), { range: [0, Math.max(10, 1.1 * largest(pulse.map(({ lag }) => lag)))] });
  const { throughput, lag, waiting } = pulse.at(-1);
  show("throughput-note", `${counted(throughput, "edge")} a second; ${whole(waiting)} in open windows`);
  show("lag-note", lag === null ? "not known" : `${counted(lag, "record")} not yet read${doubtful ? ", when last known" : ""}`);
}

/** A row for each community that the node was in during the period, with a bar for each stay. */
function drawStays(period, moves, colours) {
  const { clock, start, end } = period;
  const margin = (end - start || 1) / 200;
  const stays = moves
    .map(({ time, to }, i) => ({ id: to, since: time, until: moves[i + 1]?.time ?? Infinity }))
    .filter(({ id, since, until }) => id >= 0 && since <= end && until > start)
    .map(({ id, since, until }) => ({ id, row: `#${id}`, ends: [Math.max(since, start), Math.min(until, end + margin)] }));
  const path = {
    x: stays.flatMap(({ ends }) => ends).map(clock.toAxis),
    y: stays.flatMap(({ row }) => [row, row]),
    mode: "lines",
    line: { color: GREY, width: 1 },
    hoverinfo: "skip",
  };
  const bars = [...new Set(stays.map(({ id }) => id))].map((id) => {
    const own = stays.filter((stay) => stay.id === id);
    return {
      x: own.flatMap(({ ends }) => [...ends.map(clock.toAxis), null]),
      y: own.flatMap(({ row }) => [row, row, null]),
      mode: "lines",
      line: { color: colours.of(id), width: 12 },
      hoverinfo: "y",
    };
  });
  plot("node-chart", [path, ...bars], {
    xaxis: timeAxis("node-chart", period, margin),
    yaxis: { type: "category", range: [bars.length - 0.5, -0.5], dtick: Math.ceil(bars.length / MOST_ROW_LABELS), visible: bars.length > 0 },
  });
}

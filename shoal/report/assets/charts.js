// The line charts and a node's timeline. No user's text goes to Plotly, which reads tags in it.

const AXIS = { gridcolor: "#edf0f3", zeroline: false, fixedrange: true, automargin: true };
const PAUSE_FACTOR = 5; // times the usual gap between samples
const MOST_ROW_LABELS = 12;
const [INSIDE, BETWEEN] = PALETTE;

function plot(id, traces, layout) {
  Plotly.react(
    id,
    traces.map((trace) => ({ showlegend: false, ...trace })),
    {
      font: { family: "system-ui, sans-serif", size: 11, color: "#5c6977" },
      margin: { l: 8, r: 12, t: 6, b: 8 },
      hovermode: "closest",
      hoverlabel: { bgcolor: "#1c2733", bordercolor: "#1c2733", font: { color: "#fff", size: 12 } },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      ...layout,
      xaxis: { ...AXIS, showgrid: false, ticks: "outside", tickcolor: GREY, tickangle: 0, ...layout.xaxis },
      yaxis: { ...AXIS, exponentformat: "SI", ticklabelstandoff: 4, ...layout.yaxis },
    },
    { displayModeBar: false, responsive: true, showTips: false, doubleClick: false },
  );
}

/** An axis that spans `times` and a margin. A single moment stands in the middle, with one tick. */
function timeAxis(clock, times, margin) {
  if (!times.length) return { visible: false };
  const [first, last] = [times[0], times.at(-1)];
  const [spare, ticks] = first < last ? [margin, {}] : [0.5, { tickvals: [clock.toAxis(first)], ticktext: [clock.text(first)] }];
  return { type: clock.type, range: [first - spare, last + spare].map(clock.toAxis), ...ticks };
}

/** Draw `series`, each with `values`, a `colour` and perhaps a `name`, against `times`. */
function drawLines(id, clock, times, series, yaxis = {}) {
  const traces = series.map(({ values, colour, name = "", ...rest }) => ({
    x: times.map(clock.toAxis),
    y: values,
    name,
    mode: times.length > 1 ? "lines" : "markers",
    line: { color: colour, width: 1.8 },
    hovertemplate: `${name && `${name}: `}%{y:,.6~g}<br>%{x}<extra></extra>`,
    ...rest,
  }));
  const ticks = Math.max(3, Math.floor($(id).clientWidth / 70));
  plot(id, traces, { xaxis: { ...timeAxis(clock, times, 0), nticks: ticks }, yaxis: { rangemode: "tozero", ...yaxis } });
}

function drawSizes(run, times, sizes, shown, view) {
  const series = shown.map((id) => ({
    name: `community ${id}`,
    colour: view.colours.of(id),
    opacity: view.community === null || view.community === id ? 1 : 0.2,
    // A line starts and ends with its community, and does not run along the axis.
    values: sizes.get(id).map((size, c, all) => (size || all[c - 1] || all[c + 1] ? size : null)),
  }));
  drawLines("sizes", run.clock, times, series);
}

/** The trends with a blank sample in each long pause, such as a night, so that lines break there. */
function withBreaks(trends) {
  const gain = (values, i) => values[i] - (values[i - 1] ?? 0);
  const activity = trends.time.map((_, i) => gain(trends.edges, i) / gain(trends.snapshots, i));
  const gaps = trends.time.map((_, i) => (i ? gain(trends.time, i) : 0));
  const usual = [...gaps].sort((a, b) => a - b)[Math.floor(0.9 * gaps.length)];
  const broken = (values, blank) =>
    values.flatMap((value, i) => (gaps[i] > PAUSE_FACTOR * usual ? [blank(i), value] : [value]));
  const series = Object.entries({ ...trends, activity }).map(([name, values]) => [name, broken(values, () => null)]);
  return { ...Object.fromEntries(series), time: broken(trends.time, (i) => trends.time[i - 1]) };
}

function drawTrends(run) {
  const [clock, trends] = [run.clock, withBreaks(run.trends)];
  const pair = (inside, between) => [
    { name: "inside (P)", values: inside, colour: INSIDE, showlegend: true },
    { name: "between (Q)", values: between, colour: BETWEEN, showlegend: true },
  ];
  const range = decades(trends);
  const logarithmic = { type: "log", tickformat: ".0e", dtick: Math.ceil((range[1] - range[0]) / 5), range };
  drawLines("onsets", clock, trends.time, pair(trends.P01, trends.Q01), logarithmic);
  drawLines("lasting", clock, trends.time, pair(trends.P11, trends.Q11), { range: [0, 1.02] });
  drawLines("activity", clock, trends.time, [{ values: trends.activity, colour: INSIDE }]);
}

/** The powers of ten between which the chances of an onset lie. */
function decades({ P01, Q01 }) {
  const powers = [...P01, ...Q01].filter((chance) => chance > 0).map(Math.log10);
  if (!powers.length) return [-1, 0];
  return [Math.floor(Math.min(...powers)) - 0.05, Math.ceil(Math.max(...powers)) + 0.05];
}

const area = (values, colour = INSIDE) => ({ values, colour, fill: "tozeroy", fillcolor: faded(colour, 0.12) });

function drawPulse(pulse) {
  const [clock, times] = [new Clock(true), pulse.map(({ time }) => time)];
  const lags = pulse.map(({ lag }) => lag);
  drawLines("throughput", clock, times, [area(pulse.map(({ throughput }) => throughput))]);
  drawLines("lag", clock, times, [area(lags, BETWEEN)], { range: [0, Math.max(10, 1.1 * largest(lags))] });
}

/** A row for each community that the node has been in, with a bar for each stay. */
function drawStays(run, history, colours) {
  const { clock, span } = run;
  const margin = (span[1] - span[0] || 1) / 200;
  const stays = history
    .map((move, i) => ({ ...move, end: history[i + 1]?.time ?? span[1] + margin }))
    .filter(({ community }) => community >= 0);
  const row = ({ community }) => `#${community}`;
  const path = {
    x: stays.flatMap(({ time, end }) => [time, end]).map(clock.toAxis),
    y: stays.flatMap((stay) => [row(stay), row(stay)]),
    mode: "lines",
    line: { color: GREY, width: 1 },
    hoverinfo: "skip",
  };
  const bars = [...new Set(stays.map(({ community }) => community))].map((id) => {
    const own = stays.filter(({ community }) => community === id);
    return {
      x: own.flatMap(({ time, end }) => [clock.toAxis(time), clock.toAxis(end), null]),
      y: own.flatMap((stay) => [row(stay), row(stay), null]),
      mode: "lines",
      line: { color: colours.of(id), width: 12 },
      hoverinfo: "x+y",
    };
  });
  plot("node-chart", [path, ...bars], {
    xaxis: { ...timeAxis(clock, span, margin), nticks: 7 },
    yaxis: { type: "category", range: [bars.length - 0.5, -0.5], dtick: Math.ceil(bars.length / MOST_ROW_LABELS) },
  });
}

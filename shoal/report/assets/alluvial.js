// The alluvial diagram: a bar for each community at each column, and ribbons for the nodes between.

const GAP_SHARE = 0.22; // of the nodes' height goes to the gaps between lanes
const OTHERS_SHARE = 0.2; // of the shown communities' height is the most that the others may take
const MAJOR_SHARE = 0.3; // of the smaller of its two communities makes a flow stand out
const OPACITY = { dimmed: 0.08, revised: 0.12, turnover: 0.2, stay: 0.42, major: 0.55 };
const COLUMN_PIXELS = 64;
const BAR_PIXELS = 6;
const CAPTION_PIXELS = 64;
const LABEL_PIXELS = 13;
const MOST_MARKS = 300; // of one kind of event, beyond which they only cover each other
const CURVE = Array.from({ length: 13 }, (_, step) => step / 12);
const ease = (u) => u * u * (3 - 2 * u);

/** Lanes from top to bottom, each placed beside the one with which it trades most nodes. */
function laneOrder(flows, count) {
  const traded = (a, b) => sum(flows.map((flow) => flow[a][b] + flow[b][a]));
  const lanes = [...Array(count).keys()];
  const pairs = lanes.flatMap((a) => lanes.slice(0, a).map((b) => [b, a, traded(a, b)]));
  const chainOf = lanes.map((lane) => [lane]);
  for (const [a, b, nodes] of pairs.sort((p, q) => q[2] - p[2])) {
    const [upper, lower] = [chainOf[a], chainOf[b]];
    if (!nodes || upper === lower) continue;
    if (upper.indexOf(a) < (upper.length - 1) / 2) upper.reverse();
    if (lower.indexOf(b) > (lower.length - 1) / 2) lower.reverse();
    upper.push(...lower);
    for (const lane of lower) chainOf[lane] = upper;
  }
  return [...new Set(chainOf)].flat();
}

/** The lanes in the order of `known`, the ids that had one before, which gains each new one beside its neighbour. */
function steadyOrder(flows, shown, known) {
  const ids = laneOrder(flows, shown.length).map((lane) => shown[lane]);
  ids.forEach((id, i) => {
    if (known.includes(id)) return;
    const next = ids.slice(i).find((other) => known.includes(other));
    known.splice(i ? known.indexOf(ids[i - 1]) + 1 : Math.max(known.indexOf(next), 0), 0, id);
  });
  return known.map((id) => shown.indexOf(id)).filter((lane) => lane >= 0);
}

/** Where each lane's bar stands in each column, in units of nodes, with the stacks centred on 0. */
function stack(flows, order) {
  const others = order.length - 1;
  const sizes = flows.map((flow) => order.map((_, lane) => sum(flow.map((row) => row[lane]))));
  const shown = largest(sizes.map((row) => sum(row.slice(0, others))));
  const squeeze = Math.min(1, (OTHERS_SHARE * shown) / largest(sizes.map((row) => row[others])) || 1);
  const scale = order.map((_, lane) => (lane === others ? squeeze : 1));
  const lanes = largest(sizes.map((row) => row.filter(Boolean).length));
  const gap = (GAP_SHARE * shown) / Math.max(lanes - 1, 5);
  const tops = sizes.map((row) => {
    const top = [];
    let y = 0;
    for (const lane of order) {
      top[lane] = y;
      if (row[lane]) y += row[lane] * scale[lane] + gap;
    }
    return top.map((value) => value - (y - gap) / 2);
  });
  return { sizes, tops, scale, gap, reach: largest(tops.map((top) => -top[order[0]])) || 1 };
}

/** One ribbon for each flow into `column`. Arrivals and departures taper to nothing. */
function ribbons(flow, column, order, { tops, scale }) {
  const absent = order.length;
  const [leaving, entering] = [[...tops[column - 1]], [...tops[column]]];
  const take = (ends, lane, nodes) => [ends[lane], (ends[lane] += nodes * scale[lane])];
  const found = [];
  for (const from of [...order, absent]) {
    for (const to of [...order, absent]) {
      const nodes = flow[from][to];
      if (!nodes) continue;
      const left = from === absent ? null : take(leaving, from, nodes);
      const right = to === absent ? null : take(entering, to, nodes);
      found.push({ from, to, nodes, left, right });
    }
  }
  for (const ribbon of found) {
    const [before, after] = [leaving[ribbon.to], entering[ribbon.from]];
    ribbon.left ??= [before, before];
    ribbon.right ??= [after, after];
  }
  return found;
}

function drawAlluvial(view, shown) {
  const { period, run, choice } = view;
  const { clock, log } = period;
  const width = $("alluvial").clientWidth;
  const columns = log.columns(period.start, period.end, Math.max(6, Math.round(width / COLUMN_PIXELS)), run.counted && run.pace);
  const { flows, revised } = log.flows(columns, shown);
  const order = [...steadyOrder(flows, shown, view.lanes), shown.length];
  const places = stack(flows, order);
  const absent = order.length;
  const colours = [...shown.map(view.colours.of), GREY];
  const names = [...shown.map((id) => `community ${id}`), "other communities"];
  const dimmed = (lane) => choice.community !== null && shown[lane] !== choice.community;

  // The more lanes, the more ribbons cross, and the fainter the small ones must be.
  const minor = choice.community === null ? Math.min(OPACITY.major, 6 / order.length) : OPACITY.stay;

  const fills = new Map();
  const tips = { x: [], y: [], text: [] };
  for (let column = 1; column < columns.length; column++) {
    const [start, end] = [columns[column - 1], columns[column]];
    const xs = CURVE.map((u) => clock.toAxis(start + u * (end - start)));
    for (const { from, to, nodes, left, right } of ribbons(flows[column], column, order, places)) {
      const edge = (side) => CURVE.map((u) => left[side] + ease(u) * (right[side] - left[side]));
      const crossing = from !== to && from !== absent && to !== absent;
      let opacity = from === to ? OPACITY.stay : OPACITY.turnover;
      if (crossing) {
        const part = nodes / Math.min(places.sizes[column - 1][from], places.sizes[column][to]);
        opacity = part >= MAJOR_SHARE && from !== absent - 1 ? OPACITY.major : minor;
      }
      const revisions = revised[column][from][to];
      if (2 * revisions > nodes && !choice.revisions) opacity = OPACITY.revised;
      if (dimmed(from) && dimmed(to)) opacity = OPACITY.dimmed;
      const colour = faded(colours[from === absent ? to : from], opacity);
      if (!fills.has(colour)) fills.set(colour, { x: [], y: [], opacity });
      fills.get(colour).x.push(...xs, ...[...xs].reverse(), null);
      fills.get(colour).y.push(...edge(0), ...edge(1).reverse(), null);
      let text = `from ${names[from]} to ${names[to]}`;
      if (from === to) text = `stayed in ${names[to]}`;
      if (from === absent) text = `arrived in ${names[to]}`;
      if (to === absent) text = `forgotten from ${names[from]}`;
      tips.x.push(xs[(CURVE.length - 1) / 2]);
      tips.y.push(sum([...left, ...right]) / 4);
      tips.text.push(`${counted(nodes, "node")} ${text}${revisions ? `, ${whole(revisions)} by revision` : ""}`);
    }
  }
  const bands = [...fills]
    .sort((a, b) => a[1].opacity - b[1].opacity)
    .map(([fillcolor, { x, y }]) => ({ x, y, fillcolor, fill: "toself", mode: "none", hoverinfo: "skip" }));

  const pixel = (columns.at(-1) - columns[0] || 1) / width;
  const bars = order.map((lane) => {
    const present = [...columns.keys()].filter((c) => places.sizes[c][lane]);
    return {
      type: "bar",
      x: present.map((c) => clock.toAxis(columns[c])),
      y: present.map((c) => places.sizes[c][lane] * places.scale[lane]),
      base: present.map((c) => places.tops[c][lane]),
      width: BAR_PIXELS * pixel * (clock.dated ? 1000 : 1),
      marker: { color: colours[lane], opacity: dimmed(lane) ? 0.3 : 1, line: { width: 0 } },
      meta: shown[lane] ?? null,
      hoverinfo: "text",
      hovertext: present.map((c) => `${names[lane]}: ${counted(places.sizes[c][lane], "node")}<br>${clock.text(columns[c])}`),
    };
  });

  const top = -places.reach * 1.1;
  const events = period.eventful ? chosenEvents(view).events.filter(({ time }) => time > columns[0]) : [];
  const crowded = events.some((event, i) => i && event.time - events[i - 1].time < CAPTION_PIXELS * pixel);
  const captions = shown.map((id) => (width > NARROW_PIXELS ? clipped(view.details.caption(period.members(id)), 12) : ""));
  const labelled = 64 + (width > NARROW_PIXELS) * 24 + LETTER_PIXELS * 1.1 * largest(captions.map(({ length }) => length));
  plot("alluvial", [...bands, ...bars, hoverPoints(tips), ...eventMarks(events, clock, top, !crowded)], {
    xaxis: { ...timeAxis("alluvial", period, 5 * pixel), fixedrange: TOUCH.matches },
    yaxis: { visible: false, range: [places.reach * 1.02, top * 1.05] },
    // On a touch screen a drag scrolls the page, and the buttons zoom.
    dragmode: !TOUCH.matches && "zoom",
    margin: { l: 8, r: labelled, t: 4, b: 38 },
    barmode: "overlay",
    annotations: laneLabels(places, order, shown.map((id, lane) => sentences(`<b>#${id}</b>`, literal(captions[lane]))), columns, clock),
  });
  show("hint", `${TOUCH.matches ? "tap" : "drag to zoom; click"} a bar to follow a community`);
  show("alluvial-note", sentences(
    period.start === period.end && "There is only one moment to show.",
    crowded && marksKey(events),
    places.scale.at(-1) < 1 && `The ${PALETTE.length} coloured communities are to scale; the grey band of the others is narrowed.`,
    !choice.revisions && revised.slice(1).flat(2).some(Boolean) && "Pale ribbons are revisions.",
    period.nettedNote("; the bars and ribbons are exact"),
    period.sampledNote("Sizes and flows are estimated"),
  ));
}

function hoverPoints(points) {
  return { ...points, mode: "markers", marker: { size: 14, opacity: 0 }, hoverinfo: "text" };
}

const EVENT_SYMBOLS = { birth: "circle", split: "triangle-left", merge: "triangle-right", death: "x" };
const EVENT_GLYPHS = { birth: "●", split: "◄", merge: "►", death: "×" };

/** The key to the marks. It is text, since a mark within the chart would be read as an event. */
function marksKey(events) {
  const kinds = Object.keys(EVENT_GLYPHS).filter((name) => events.some(({ kind }) => kind === name));
  return `Marks: ${kinds.map((name) => `${EVENT_GLYPHS[name]} ${name}`).join(", ")}.`;
}

function eventMarks(events, clock, y, captioned) {
  const sides = ({ before, after }) => [before, after].filter((ids) => ids.length).map((ids) => clipped(ids.join(", "), 40)).join(" → ");
  return Object.entries(EVENT_SYMBOLS).map(([name, symbol]) => {
    const own = events.filter(({ kind }) => kind === name).filter((_, i, all) => i % Math.ceil(all.length / MOST_MARKS) === 0);
    return {
      name,
      x: own.map(({ time }) => clock.toAxis(time)),
      y: own.map(() => y),
      text: own.map(() => ` ${name}`),
      textposition: "middle right",
      cliponaxis: false,
      hovertext: own.map((e) => `${name}${e.revised ? " (a revision)" : ""}: ${sides(e)}<br>${clock.text(e.time)}`),
      mode: captioned ? "markers+text" : "markers",
      marker: { symbol, size: 10, color: own.map(({ revised }) => (revised ? GREY : "#3b4754")), line: { color: "#fff", width: 1 } },
      hoverinfo: "text",
    };
  });
}

/** Each lane's id, right of its last bar, unless it would cover another id or another lane. */
function laneLabels({ sizes, tops, scale, reach }, order, labels, columns, clock) {
  const room = (LABEL_PIXELS * 2.2 * reach) / ($("alluvial").clientHeight - 70);
  const placed = [];
  for (const lane of order.keys()) {
    const column = sizes.findLastIndex((row) => row[lane] > 0);
    if (column < 0) continue;
    const height = sizes[column][lane] * scale[lane];
    if (column < columns.length - 1 && (column === 0 || height < room / 3)) continue;
    const y = tops[column][lane] + height / 2;
    if (placed.some((other) => other.column === column && Math.abs(other.y - y) < room)) continue;
    placed.push({ lane, column, y });
  }
  return placed.map(({ lane, column, y }) => {
    const size = column === columns.length - 1 ? `  ${whole(sizes[column][lane])}` : "";
    return {
      x: clock.toAxis(columns[column]),
      y,
      text: `${labels[lane] ?? "<b>others</b>"}${size}`,
      xanchor: "left",
      xshift: 5,
      showarrow: false,
      ...(!size && { bgcolor: "rgba(255,255,255,0.8)", borderpad: 0 }),
      font: { color: "#1c2733" },
    };
  });
}

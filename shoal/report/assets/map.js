// The map: communities as a network, which opens to sub-communities and then to members.

const MOST_SPOTS = 50;
const LINKS_PER_SPOT = 3;
const FILLED_SHARE = 0.13; // of the map's area is discs
const RADIUS = { least: 4, member: 11, most: 44 };
const LETTER_PIXELS = 6.4;

/** The next finer level at which these nodes are in several communities, with them; null if none. */
function parts({ run, end }, nodes, level) {
  for (const finer of run.numbered.filter((each) => level === "main" || each < level).reverse()) {
    if (!run.log(finer).exactAt(end)) continue;
    const groups = run.log(finer).grouped(end, nodes);
    for (const id of groups.keys()) if (id < 0) groups.delete(id);
    if (groups.size > 1) return { level: finer, groups };
  }
  return null;
}

/** Follow the ids that were opened, as far as they exist at the end of the period. */
function opened(period, ids) {
  let inner = { level: period.level, groups: period.groups };
  const path = [];
  let nodes = null;
  for (const id of ids) {
    if (id < 0 || !inner?.groups.has(id)) break;
    nodes = inner.groups.get(id);
    path.push(id);
    inner = parts(period, nodes, inner.level);
  }
  return { path, nodes, inner };
}

/** Of the surveys just before and after the end of the period, the one that knows more of these. */
function surveyFor({ run, end }, ids) {
  const after = bisect(run.surveys.length, (i) => run.surveys[i].time > end);
  const near = run.surveys.slice(Math.max(after - 1, 0), after + 1).map((survey) => {
    const listed = new Set([...survey.source, ...survey.target]);
    return { ...survey, known: new Set(ids.filter((id) => listed.has(id))) };
  });
  return near.sort((a, b) => b.known.size - a.known.size)[0];
}

function communityNetwork(view, { level, groups }, path) {
  const { period, details, run } = view;
  const all = [...groups].filter(([id]) => id >= 0).sort((a, b) => b[1].length - a[1].length || a[0] - b[0]);
  const survey = surveyFor(period, all.map(([id]) => id));
  const spots = all.slice(0, MOST_SPOTS).map(([id, nodes]) => ({
    key: id,
    size: nodes.length,
    caption: sentences(`#${id}`, clipped(details.caption(nodes), 14)),
    title: `#${id}: ${run.sampled ? "about " : ""}${counted(nodes.length * period.log.weight, "node")}`,
    colour: view.colours.of(path[0] ?? id),
    changes: { open: [...path, id] },
    class: survey && !survey.known.has(id) ? "unsurveyed" : id === view.choice.community && "chosen",
  }));
  const links = (survey?.weight ?? [])
    .map((weight, i) => ({ source: survey.source[i], target: survey.target[i], weight }))
    .filter(({ source, target }) => groups.has(source) && groups.has(target))
    .sort((a, b) => b.weight - a.weight);
  const saved = "Saved output holds no traffic. Report on the log of edges to see it.";
  const notes = [
    `Discs are communities by size at ${period.clock.text(period.end)}; open one to see inside.`,
    all.length > MOST_SPOTS && `These are the ${MOST_SPOTS} largest of ${whole(all.length)}.`,
    survey ? `Lines are each one's heaviest traffic, as remembered at ${period.clock.text(survey.time)}.` : !view.live && saved,
    spots.some((spot) => spot.class === "unsurveyed") && "A dashed one had no traffic then, or did not exist.",
    period.sampledNote("Sizes are estimated"),
  ];
  const end = (title, name) => communityColumn(view, title, (row) => row[name], level);
  return { spots, links, notes, end, most: RADIUS.most };
}

/** The members to draw, given all, the most central first. Two modes have no ties within a side,
 * so half are of the first one's side, and the rest those most strongly tied to that half. */
function core(run, members, ties) {
  if (!run.sided || members.length <= MOST_SPOTS) return members.slice(0, MOST_SPOTS);
  const leading = run.parts(members[0]).side;
  const half = new Set(members.filter((name) => run.parts(name).side === leading).slice(0, MOST_SPOTS / 2));
  const tied = ties.filter((tie) => half.has(tie[leading])).flatMap(({ source, target }) => [source, target]);
  return [...new Set([...half, ...tied, ...members])].slice(0, MOST_SPOTS);
}

function memberNetwork(view, nodes, path) {
  const { period, details, run } = view;
  const members = new Set(details.central(nodes, Infinity));
  const links = details.ties((a, b) => members.has(a) && members.has(b));
  const spots = core(run, [...members], links).map((name) => ({
    key: name,
    size: details.figure(name, "activity") ?? 0,
    caption: clipped(details.label(name).replace(/ \((source|target)\)$/, ""), 14),
    title: details.label(name),
    colour: view.colours.of(path[0]),
    changes: { node: name },
    square: run.parts(name).side === "target",
    class: name === view.choice.node && "chosen",
  }));
  const { portrait } = details;
  const notes = [
    `Discs are members at ${period.clock.text(period.end)}${run.sided ? "; squares are those of the target side" : ""}.`,
    members.size > MOST_SPOTS && `These are ${MOST_SPOTS}${portrait ? " central ones" : ""} of ${whole(members.size)}.`,
    portrait ? `Their sizes are activity, and lines their strongest ties, at ${period.clock.text(portrait.time)}.` : "Their ties are not known here.",
    period.sampledNote("They are"),
  ];
  const end = (title, name) => {
    const column = nodeColumn(view, (row) => row[name]);
    return { ...column, title, fields: (row) => ({ [name]: run.parts(row[name]).id }) };
  };
  return { spots, links, notes, end, most: RADIUS.member };
}

/** The lines to draw: both directions as one, and only each spot's heaviest. */
function lines(spots, links) {
  const places = new Map(spots.map(({ key }, i) => [key, i]));
  const pairs = new Map();
  for (const { source, target, weight } of links) {
    const ends = [places.get(source), places.get(target)];
    if (source === target || ends.includes(undefined)) continue;
    entry(pairs, String(ends.sort()), () => ({ source, target, weight: 0 })).weight += weight;
  }
  const drawn = new Map();
  const room = (key) => drawn.set(key, (drawn.get(key) ?? 0) + 1).get(key) <= LINKS_PER_SPOT;
  return [...pairs.values()].sort((a, b) => b.weight - a.weight).filter(({ source, target }) => room(source) | room(target));
}

/** The captions that fit without covering that of a larger spot. */
function captions(spots, width) {
  const placed = [];
  for (const { caption, x, y, radius } of spots) {
    const half = (caption.length * LETTER_PIXELS) / 2;
    const box = { caption, half, x: Math.min(Math.max(x, half), width - half), y: y + radius + 12 };
    if (!placed.some((other) => Math.abs(other.y - box.y) < 12 && Math.abs(other.x - box.x) < other.half + half)) placed.push(box);
  }
  return placed.map(({ caption, x, y }) => shape("text", { x, y }, caption));
}

function drawMap(view) {
  const { period, run } = view;
  const { path, nodes, inner } = opened(period, view.choice.open);
  const { spots, links, notes, end, most } = inner ? communityNetwork(view, inner, path) : memberNetwork(view, nodes, path);
  const { width, height } = $("map").getBoundingClientRect();
  const greatest = largest(spots.map(({ size }) => size));
  const unit = Math.min((FILLED_SHARE * width * height) / Math.PI / sum(spots.map(({ size }) => size)), most ** 2 / greatest);
  for (const spot of spots) spot.radius = Math.max(RADIUS.least, Math.sqrt(unit * spot.size) || 0);
  const drawn = lines(spots, links);
  // The same discs stay where they are from one refresh to the next.
  const signature = JSON.stringify([drawn.length > 0, spots.map(({ key }) => key).sort()]);
  if (view.map?.signature !== signature) view.map = { signature, points: spread(spots, drawn) };
  place(spots, view.map.points, width, height);

  const at = new Map(spots.map((spot) => [spot.key, spot]));
  const line = ({ source, target, weight }) => {
    const [a, b, share] = [at.get(source), at.get(target), weight / drawn[0].weight || 0];
    const look = { "stroke-width": 0.6 + share * (inner ? 7 : 3.5), opacity: 0.3 + 0.5 * share };
    const title = shape("title", {}, `${a.caption} and ${b.caption}: ${figure(weight)}`);
    return shape("line", { x1: a.x, y1: a.y, x2: b.x, y2: b.y, ...look }, title);
  };
  const disc = ({ key, x, y, radius: r, colour, title, changes, square, class: kind }) =>
    shape(
      "g",
      { class: sentences("spot", kind), "data-key": key, role: "button", tabindex: 0, ...choosing(changes) },
      shape("title", {}, title),
      shape("rect", { class: "shape", x: x - r, y: y - r, width: 2 * r, height: 2 * r, rx: square ? 1 : r, fill: colour }),
    );
  show("map", drawn.map(line), spots.map(disc), captions(spots, width));
  const crumb = (text, depth) => (depth < path.length ? link(text, { open: path.slice(0, depth) }) : text);
  show("map-path", joined(["all communities", ...path.map((id) => `#${id}`)].map(crumb), " › "));
  const skipped = path.length > 0 && run.numbered.some((level) => !run.log(level).exactAt(period.end));
  show("map-note", sentences(...notes, skipped && "Levels whose moves were netted at this time are passed over."));
  $("traffic").hidden = !links.length;
  view.tables.links.fill({
    columns: [
      end(run.directed ? "From" : "Between", "source"),
      end(run.directed ? "To" : "And", "target"),
      numberColumn("Traffic", ({ weight }) => weight),
    ],
    rows: links,
    key: ({ source, target }) => `${source} ${target}`,
    notes: ["The lightest links may be left out."],
  });
}

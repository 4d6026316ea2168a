// The tiles, tables and lists of names.

const MOST_ROWS = 200;
const MOST_NAMES = 1000;
const MOST_IDS = 6; // on one side of an event

function fillTable(id, head, rows, whenEmpty) {
  const row = (tag) => (cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, ...[cell].flat(2))));
  const table = element("table", {}, element("thead", {}, row("th")(head)), element("tbody", {}, ...rows.map(row("td"))));
  $(id).replaceChildren(rows.length ? table : element("p", { className: "empty" }, whenEmpty));
}

function coloured(made, id, view) {
  made.style.setProperty("--colour", view.colours.of(id));
  return made;
}

const chip = (id, view) =>
  coloured(element("button", { className: "chip", onclick: () => view.pickCommunity(id) }, `#${id}`), id, view);
const nameButton = (name, view) =>
  element("button", { className: "name", title: name, onclick: () => view.pickNode(name) }, name);
const moment = (run, time) => element("time", {}, run.clock.text(time));
const cut = (count, most, which) => (count > most ? `; the ${which} ${whole(most)} are listed` : "");

function fillTiles(totals, pulse) {
  const tiles = [];
  if (totals) {
    tiles.push(["nodes", totals.nodes], ["communities", totals.communities]);
    tiles.push(["events", sum(Object.values(totals.events))]);
    if (totals.snapshots) tiles.push(["snapshots", totals.snapshots], ["edges", totals.edges]);
  }
  if (pulse) tiles.push(["edges a second", pulse.throughput], ["records of lag", pulse.lag]);
  const tile = ([label, value]) => element("div", { className: "tile" }, element("b", {}, whole(value)), label);
  $("tiles").replaceChildren(...tiles.map(tile));
}

function fillEvents(run, [start, end], view) {
  const sized = (id, size) =>
    element("span", { className: "sized" }, chip(id, view), element("small", {}, ` ${whole(size)}`));
  const side = (ids, sizes) => [
    ...ids.slice(0, MOST_IDS).map((id, i) => [sized(id, sizes[i]), " "]),
    ids.length > MOST_IDS ? `and ${whole(ids.length - MOST_IDS)} more` : "",
  ];
  const rows = run.events
    .filter((e) => e.time >= start && e.time <= end && view.concerns(...e.before, ...e.after))
    .reverse()
    .map((e) => [moment(run, e.time), e.kind, side(e.before, e.sizes_before), side(e.after, e.sizes_after)]);
  fillTable("events", ["When", "Event", "Before, with sizes", "After"], rows, "No births, deaths, merges or splits.");
  const counts = Object.entries(run.totals.events);
  const notes = [counts.map(([kind, count]) => counted(count, kind)).join(", ")];
  if (sum(counts.map(([, count]) => count)) > run.events.length) notes.push("the largest and newest are listed");
  if (!run.totals.snapshots && !view.live) notes.push("inferred from the labels");
  $("events-note").textContent = notes.filter(Boolean).join("; ");
}

function fillMovers(run, movers, view) {
  const rows = movers
    .slice(0, MOST_ROWS)
    .map((m) => [nameButton(m.name, view), chip(m.from, view), chip(m.to, view), moment(run, m.time), whole(m.moves)]);
  fillTable("movers", ["Node", "From", "To", "Last move", "Moves"], rows, "No node changed community.");
  const count = counted(movers.length, run.share < 1 ? "sampled node" : "node");
  $("movers-note").textContent = count + cut(movers.length, MOST_ROWS, "latest");
}

function fillCommunities(run, times, sizes, view) {
  const all = [...sizes]
    .map(([id, row]) => ({ id, size: row.at(-1), peak: largest(row) }))
    .filter(({ peak }) => peak > 0)
    .sort((a, b) => b.size - a.size || b.peak - a.peak);
  const bar = ({ id, size }) => {
    const made = coloured(element("span", { className: "bar" }), id, view);
    made.style.width = `${(100 * size) / all[0].size}%`;
    return size ? made : "gone";
  };
  const rows = all.slice(0, MOST_ROWS).map((c) => [chip(c.id, view), whole(c.size), bar(c), whole(c.peak)]);
  fillTable("communities", ["Community", "Size", "", "Peak"], rows, "No node has a community yet.");
  $("communities-note").textContent = `at ${run.clock.text(times.at(-1))}${cut(all.length, MOST_ROWS, "largest")}`;
  return all[0]?.id;
}

function fillMembers(run, id, time, view) {
  const names = id === undefined ? [] : run.members(id, time);
  const listed = names.slice(0, MOST_NAMES).sort(new Intl.Collator("en", { numeric: true }).compare);
  $("members").replaceChildren(...listed.map((name) => nameButton(name, view)));
  const count = counted(names.length, run.share < 1 ? "sampled node" : "node");
  const note = id === undefined ? [] : [chip(id, view), ` has ${count}${cut(names.length, MOST_NAMES, "first")}`];
  $("members-note").replaceChildren(...note);
}

function fillParameters({ parameters }) {
  const { P, Q, ...others } = parameters;
  const rows = Object.entries(others).map(([name, value]) => [name.replaceAll("_", " "), value]);
  if (P && Q) {
    rows.unshift(
      ["P01, starts inside", P[0][1]],
      ["Q01, starts between", Q[0][1]],
      ["P11, lasts inside", P[1][1]],
      ["Q11, lasts between", Q[1][1]],
    );
  }
  fillTable("parameters", ["Estimate", "Latest"], rows.map(([name, value]) => [name, figure(value)]), "None.");
}

/** One sentence on where a node is, and since when. */
function describeNode(run, { node, history, confidence }, view) {
  const { community, time } = history.at(-1);
  const since = run.clock.text(time);
  const name = element("b", {}, node);
  if (community === GONE) return [name, ` was forgotten at ${since}.`];
  if (community < 0) return [name, " has no community yet."];
  const sure = confidence === null ? "" : `, with ${Math.round(confidence * 100)}% confidence`;
  return [name, " joined ", chip(community, view), ` at ${since}${sure}.`];
}

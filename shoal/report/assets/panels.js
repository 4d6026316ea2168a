// The tiles and the tables of events, movers, communities, members and parameters.

const MOST_IDS = 6; // on one side of an event
const NETTED_MOVES = ": some are missing, and one marked ≈ may stand for several";

function fillTiles({ period, run, choice }) {
  const { log, groups } = period;
  const now = period.end >= run.span[1];
  const about = (value, exact) => `${exact ? "" : "≈ "}${whole(value)}`;
  const nodes = now ? log.nodes : sum([...groups.values()].map(({ length }) => length)) * log.weight;
  const communities = now ? log.communities : groups.size - groups.has(-1);
  const events = sum([false, true].slice(0, 1 + choice.revisions).flatMap((r) => Object.values(period.eventCounts(r))));
  const { snapshots, edges, exact } = period.volume();
  const tiles = [
    ["nodes", about(nodes, now || !run.sampled)],
    ["communities", `${now || !run.sampled ? "" : "≥ "}${whole(communities)}`],
    [period.level === "main" ? "events" : "main-level events", `${period.whole || period.allEvents ? "" : "≥ "}${whole(events)}`],
    ...(run.counted ? [["snapshots", about(snapshots, exact)], ["edges", about(edges, exact)]] : []),
  ];
  show("tiles", tiles.map(([label, value]) => element("div", { class: "tile" }, element("b", {}, value), label)));
}

/** The events that the viewer asked for. They are the main level's, so no other level's id picks any. */
function chosenEvents({ period, choice }) {
  const id = period.eventful ? choice.community : null;
  const concerns = id === null ? null : ({ before, after }) => before.includes(id) || after.includes(id);
  const events = period.events.filter((event) => (choice.revisions || !event.revised) && (!concerns || concerns(event)));
  return { events, concerns };
}

/** Whether an event gives a community more nodes than it had at the end of any snapshot. */
function exceedsPeaks(events, { communities }) {
  const peaks = new Map(communities.map(({ id, peak }) => [id, peak]));
  const exceeds = (ids, sizes) => ids.some((id, i) => sizes[i] > (peaks.get(id) ?? 0));
  return events.some((event) => exceeds(event.before, event.sizes_before) || exceeds(event.after, event.sizes_after));
}

function fillEvents(view) {
  const { period, run, choice } = view;
  const { events, concerns } = chosenEvents(view);
  const sized = (id, size) => element("span", { class: "sized" }, chip(id, view, "main"), element("small", {}, ` ${whole(size)}`));
  const side = (title, name) => ({
    title,
    value: (event) => sum(event[`sizes_${name}`]),
    cell: ({ [name]: ids, [`sizes_${name}`]: sizes }) => [
      joined(ids.slice(0, MOST_IDS).map((id, i) => sized(id, sizes[i])), " "),
      ids.length > MOST_IDS && ` and ${whole(ids.length - MOST_IDS)} more`,
    ],
    fields: (event) => ({ [name]: event[name].join(" "), [`sizes_${name}`]: event[`sizes_${name}`].join(" ") }),
  });
  const kinds = Object.entries(period.eventCounts(false, concerns)).map(([kind, count]) => counted(count, kind));
  const revisions = sum(Object.values(period.eventCounts(true, concerns)));
  if (revisions) kinds.push(`${counted(revisions, "revision")}${choice.revisions ? "" : " hidden"}`);
  const complete = period.allEvents || (period.whole && !concerns);
  show("events-count", kinds.length > 0 && !complete && "at least ", kinds.join(", "));
  view.tables.events.fill({
    columns: [
      timeColumn(view, "When", (event) => event),
      {
        title: "Event",
        value: ({ kind }) => kind,
        cell: (event) => [event.kind, revision(event)],
        fields: ({ kind, revised }) => ({ event: kind, revised }),
      },
      side("Before, with sizes", "before"),
      side("After", "after"),
      events.some(({ evidence }) => evidence) && numberColumn("Nats", ({ evidence }) => evidence || null, whole),
    ],
    rows: [...events].reverse(),
    key: ({ time, before, after }) => `${time} ${before} ${after}`,
    empty: period.allEvents ? "No births, deaths, merges or splits." : "None of the events that were kept is of this period.",
    notes: [
      !period.allEvents && `Of the events up to ${run.clock.text(run.events.complete_after)}, only the largest were kept.`,
      !period.eventful && "Events are those of the main level, which is not the one shown.",
      period.eventful && exceedsPeaks(events, period) && "These sizes are counted during a snapshot; the other panels show its end.",
      !run.counted && !view.live && "They are inferred from the labels, which do not tell a change from a revision.",
    ],
  });
}

/** Returns the rows, the latest mover first. */
function fillMovers(view) {
  const { period, run, choice } = view;
  const { rows, hidden } = period.log.movers(period.start, period.end, choice.community, choice.revisions);
  rows.sort((a, b) => b.time - a.time);
  const netted = period.log.netted(period.start);
  show(
    "movers-count",
    netted && "at least ",
    counted(rows.length, run.sampled ? "sampled node" : "node"),
    choice.community !== null && [" into or out of ", chip(choice.community, view)],
    hidden > 0 && `, ${counted(hidden, "revision")} hidden`,
  );
  const last = timeColumn(view, "Last move", (row) => row);
  view.tables.movers.fill({
    columns: [
      nodeColumn(view, ({ node }) => run.names[node]),
      communityColumn(view, "From", ({ from }) => from),
      communityColumn(view, "To", ({ to }) => to),
      { ...last, fields: ({ time, revised, netted: folded }) => ({ time, revised, ...(netted && { netted: folded }) }) },
      numberColumn("Moves", ({ moves }) => moves, (moves) => `${netted ? "≥ " : ""}${whole(moves)}`),
    ],
    rows,
    key: ({ node }) => run.names[node],
    empty: netted || run.sampled ? "None of the moves that were kept is of this period." : "No node changed community.",
    notes: [
      period.nettedNote(NETTED_MOVES),
      period.sampledNote("These are"),
      !period.eventful && rows.length && "Revisions are told apart at the main level, so some of these may be revisions too.",
    ],
  });
  return rows;
}

function fillCommunities(view) {
  const { period, run, details } = view;
  const { communities, clock } = period;
  const about = (size) => `${run.sampled ? "≈ " : ""}${whole(size)}`;
  const common = ({ id }) => {
    const found = details.commonest(period.members(id));
    return found && `${found.value} ${percent(found.share)}`;
  };
  const central = ({ id }) => details.central(period.members(id));
  const present = communities.filter(({ size }) => size).length;
  const gone = communities.length - present;
  show("communities-count", `${whole(present)} at ${clock.text(period.end)}`, gone > 0 && `, and ${whole(gone)} that ended`);
  view.tables.communities.fill({
    columns: [
      communityColumn(view, "Community", ({ id }) => id),
      numberColumn("Size", ({ size }) => size, (size) => (size ? about(size) : "ended")),
      numberColumn("Peak", ({ peak }) => peak, period.log.netted(period.start) && !run.sampled ? (peak) => `≥ ${whole(peak)}` : about),
      details.people?.attributes.length && {
        title: "Commonest",
        value: common,
        cell: (row) => element("span", { class: "words" }, clipped(common(row) ?? "", 40)),
      },
      details.portrait && {
        title: "Most central",
        value: (row) => central(row).map((name) => details.label(name)).join(", "),
        cell: (row) => joined(central(row).map((name) => nameButton(name, view)), ", "),
      },
    ],
    rows: communities,
    key: ({ id }) => id,
    empty: "No node has a community in this period.",
    notes: [
      period.nettedNote(", so brief peaks and communities may be missing"),
      period.sampledNote("Sizes are estimated"),
      details.portrait?.time > period.end && `Centrality is as of ${clock.text(details.portrait.time)}.`,
    ],
  });
}

/** Everyone who was in the followed community, or else in the largest, during the period. */
function fillMembers(view) {
  const { period, run, details, choice } = view;
  const id = choice.community ?? period.communities[0]?.id;
  const rows = id === undefined ? [] : period.log.stays(id, period.start, period.end);
  for (const row of rows) row.centrality = details.centrality(run.names[row.node]);
  const until = ({ left }) => left?.time ?? Number.MAX_VALUE;
  rows.sort((a, b) => until(b) - until(a) || b.centrality - a.centrality);
  const count = (nodes) => counted(nodes, run.sampled ? "sampled node" : "node");
  const [members, ended] = [period.members(id).length, period.communities.find((each) => each.id === id)?.ended ?? null];
  show("members-count", rows.length > 0 && [
    chip(id, view),
    ended === null ? ` has ${count(members)}` : ` ended at ${period.clock.text(ended)} with ${count(members)}`,
    rows.length > members && `; ${whole(rows.length - members)} more passed through`,
  ]);
  const measure = (title, which, format) => numberColumn(title, ({ node }) => details.figure(run.names[node], which), format);
  view.tables.members.fill({
    columns: [
      nodeColumn(view, ({ node }) => run.names[node]),
      timeColumn(view, "Since", ({ joined }) => joined),
      rows.some(({ left }) => left) && timeColumn(view, "Until", ({ left }) => left),
      details.portrait && measure("Bridging", "bridging", (value) => value.toFixed(2)),
    ],
    rows,
    key: ({ node }) => run.names[node],
    empty: id === undefined ? "No node has a community in this period." : `#${id} has no members at this level in this period.`,
    notes: [
      period.nettedNote(NETTED_MOVES),
      period.sampledNote("These are"),
      rows.length && details.portrait?.time > period.end && `Bridging is as of ${period.clock.text(details.portrait.time)}.`,
    ],
  });
}

function fillParameters({ parameters }) {
  const { P, Q, mu, nu, ...others } = parameters;
  const rows = Object.entries(others).map(([name, value]) => [name.replaceAll("_", " "), value]);
  // A method gives the chances of no edge and of an edge, or the second alone.
  if (mu !== undefined) rows.unshift(["μ1, an edge inside", mu?.[1] ?? mu], ["ν1, an edge between", nu?.[1] ?? nu]);
  if (P && Q) {
    rows.unshift(
      ["P01, starts inside", P[0][1]],
      ["Q01, starts between", Q[0][1]],
      ["P11, lasts inside", P[1][1]],
      ["Q11, lasts between", Q[1][1]],
    );
  }
  show("parameters", plainTable(["Estimate", "Latest"], rows.map(([name, value]) => [name, figure(value)])));
}

/** A few rows that need no pages. */
function plainTable(head, rows) {
  const line = (tag) => (cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, element("thead", {}, line("th")(head)), element("tbody", {}, rows.map(line("td"))));
}

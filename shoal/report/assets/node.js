// One node: the search for it, its moves, and the evidence for its label.

const MOST_MATCHES = 8;
const LISTED_TIES = 5;

/** Say what a search found, and return the names: only a node of that very name is chosen unasked. */
async function search(view, text) {
  let { same, near } = text.trim() ? view.details.search(text) : { same: [], near: [] };
  if (text.trim() && !same.length && view.run.sampled) same = await view.live.find(text.trim());
  if ($("search").value !== text || !view.run) return [];
  const listed = (names) => [
    names.slice(0, MOST_MATCHES).map((name) => nameButton(name, view, true)),
    names.length > MOST_MATCHES && ` and ${whole(names.length - MOST_MATCHES)} more`,
  ];
  show(
    "matches",
    same.length > 0 && [same.length > 1 ? `${whole(same.length)} nodes have this name:` : "Found:", listed(same)],
    text.trim() && !same.length && "No node has this name.",
    near.length > 0 && [" Near matches:", listed(near)],
  );
  if (text.trim()) view.set({ node: same.length === 1 ? same[0] : text }, { replace: true });
  return same.length ? same : near;
}

/** The node's moves at the level shown, its label at each level, and its evidence, as far as known. */
function nodeRecord({ run, period, details, live }, name) {
  const node = run.number(name);
  const asked = live?.node(name, period.level);
  const evidence = live ? asked?.evidence : details.evidence.get(name);
  if (node !== undefined && period.log.counts[node]) {
    const levels = run.numbered
      .filter((level) => run.log(level).exactAt(period.end))
      .map((level) => [level, run.log(level).at(node, period.end)]);
    return { moves: period.log.history(node), percent: period.log.percent[node], levels, evidence };
  }
  if (!asked) return null;
  const moves = asked.history.map(({ time, community, revised }, i, all) => ({
    time,
    revised,
    from: all[i - 1]?.community ?? GONE,
    to: community,
    netted: period.log.netted(time) && i + 1 < all.length,
  }));
  const { confidence } = asked.history.at(-1);
  return { moves, percent: confidence === null ? -1 : Math.round(confidence * 100), levels: [], evidence };
}

function drawNode(view) {
  const { period } = view;
  const name = view.choice.node ?? view.example;
  const record = name === null ? null : nodeRecord(view, name);
  $("node-body").hidden = !record;
  if (!record) {
    show("node-facts");
    const unasked = view.run.sampled && view.live.asked?.answer === undefined;
    return show("node", name === null ? "There is no node yet." : unasked ? "Asking the daemon." : "No node has this name.");
  }
  const levels = record.levels.filter(([, id], i, all) => id >= 0 && id !== all[i - 1]?.[1]);
  const facts = view.details.attributes(name).map((pair) => pair.join(": "));
  if (!view.details.label(name).startsWith(view.run.parts(name).id)) facts.unshift(`id: ${view.run.parts(name).id}`);
  if (levels.length > 1) facts.push(["from fine to coarse: ", joined(levels.map(([level, id]) => chip(id, view, level)), " in ")]);
  show("node-facts", joined(facts, " · "));
  show("node", describeNode(view, name, record));
  drawStays(period, record.moves, view.colours);
  fillMoves(view, record.moves);
  show("evidence", describeEvidence(view, name, record.evidence));
}

/** One sentence on where a node is at the end of the period, and since when. */
function describeNode(view, name, { moves, percent }) {
  const { period, run } = view;
  const move = moves.findLast(({ time }) => time <= period.end);
  const called = element("b", {}, view.details.label(name));
  if (!move) return [called, " is first seen after this period, at ", moment(moves[0], view), "."];
  if (move.to === GONE) return [called, " was forgotten at ", moment(move, view), "."];
  if (move.to < 0) return [called, " has no community yet."];
  if (run.inherited && move.time === run.span[0]) {
    return [called, " has been in ", chip(move.to, view), ` since before this history begins, at ${run.clock.text(move.time)}.`];
  }
  const last = move === moves.at(-1);
  return [
    [called, move.revised ? " was found to belong to " : " joined ", chip(move.to, view), " at ", moment(move, view)],
    last && percent >= 0 && `, with ${percent}% confidence`,
    last ? "." : ", and left it after this period.",
  ];
}

function fillMoves(view, moves) {
  const { period, choice } = view;
  const within = moves.filter(({ time }) => time >= period.start && time <= period.end);
  const rows = within.filter(({ revised }) => choice.revisions || !revised).reverse();
  const outside = moves.length - within.length;
  view.tables.moves.fill({
    columns: [
      timeColumn(view, "When", (move) => move),
      communityColumn(view, "From", ({ from }) => from),
      communityColumn(view, "To", ({ to }) => to),
    ],
    rows,
    key: ({ time }) => time,
    empty: period.log.netted(period.start) ? "None of its moves that were kept is of this period." : "No move in this period.",
    notes: [
      within.length > rows.length && `${counted(within.length - rows.length, "revision")} hidden.`,
      outside > 0 && `${counted(outside, "move")} outside this period.`,
      period.nettedNote(NETTED_MOVES),
    ],
  });
}

/** A node's strongest ties within its community and outside it, for when `explain` was not asked. */
function evidenceOfTies({ run, details }, name) {
  const community = (each) => (run.number(each) === undefined ? -1 : run.log("main").at(run.number(each), details.portrait.time));
  const traffic = new Map();
  for (const { source, target, weight } of details.ties((source, target) => source === name || target === name)) {
    const other = source === name ? target : source;
    traffic.set(other, (traffic.get(other) ?? 0) + weight);
  }
  const own = community(name);
  const ties = [...traffic].map(([other, total]) => ({ name: other, community: community(other), traffic: total }));
  const strongest = (wanted) => ties.filter(wanted).sort((a, b) => b.traffic - a.traffic).slice(0, LISTED_TIES);
  return {
    community: own,
    confidence: details.figure(name, "confidence"),
    supporting: strongest((tie) => tie.community === own),
    opposing: strongest((tie) => tie.community !== own && tie.community >= 0),
  };
}

function describeEvidence(view, name, explained) {
  const { details, run } = view;
  const portrayed = details.inPortrait.has(name);
  if (!explained && (!portrayed || run.sampled)) {
    const saved = "Saved output holds no ties. Report on the log of edges to see the evidence for a label.";
    return note(view.live || details.portrait ? "There is no evidence to show for this node." : saved);
  }
  const { community, confidence, runners_up: rivals = [], supporting, opposing } = explained ?? evidenceOfTies(view, name);
  if (community < 0) return note("It has no label to give evidence for.");
  const main = (id) => chip(id, view, "main");
  const inside = details.figure(name, "inside");
  const ties = (title, found) => [
    element("h3", {}, title),
    found.length
      ? plainTable(
          ["Node", "Community", "Traffic", ...(explained ? ["Nats"] : [])],
          found.map((tie) => [nameButton(tie.name, view), main(tie.community), figure(tie.traffic), ...(explained ? [figure(tie.weight)] : [])]),
        )
      : element("p", { class: "empty" }, explained ? "None." : "None among its strongest ties."),
  ];
  return [
    element(
      "p",
      { class: "lead" },
      [element("b", {}, "Why "), main(community), `, ${!view.live ? "at the end of the run" : explained ? "now" : `at ${run.clock.text(details.portrait.time)}`}`],
      confidence !== null && `: ${percent(confidence)} confidence`,
      rivals.filter(({ probability }) => probability >= 0.005).map((r) => [", ", percent(r.probability), " for ", main(r.community)]),
      ".",
      inside !== null && ` ${percent(inside)} of its traffic stays inside.`,
    ),
    element("div", { id: "supporting" }, ties("Ties that support it", supporting)),
    element("div", { id: "opposing" }, ties("Ties against it", opposing)),
  ];
}

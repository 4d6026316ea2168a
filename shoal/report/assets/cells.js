// The kinds of cell that several panels show: communities, nodes and times.

/** A community's id, which follows it when clicked. `level` is its own, if not the one shown. */
function chip(id, view, level = view.period.level) {
  if (id < 0) return id === GONE ? "absent" : "none";
  const changes = { community: id === view.choice.community ? null : id, ...(level !== view.period.level && { level }) };
  return element("button", { class: "chip", style: `--colour: ${view.colours.of(id)}`, ...choosing(changes) }, `#${id}`);
}

function nameButton(name, { details, run }, withId = false) {
  const label = details.label(name);
  if (name === null) return element("small", {}, label);
  const { id } = run.parts(name);
  const full = label.startsWith(id) ? label : `${label} (${id})`;
  return element("button", { class: "name", title: full, "data-key": name, ...choosing({ node: name }) }, withId ? full : label);
}

/** When a move was made, marked if it may stand for several, or is only known to be no later. */
function moment({ time, netted, from }, { run }) {
  const earlier = run.inherited && from === GONE && time === run.span[0];
  const parts = run.clock.parts(time).map((part) => element("span", {}, part));
  return element("time", {}, earlier ? "by " : netted && "≈ ", joined(parts, " "));
}

const revision = ({ revised }) => revised && element("small", {}, " revision");

function nodeColumn(view, nameOf) {
  const { details, run } = view;
  const fields = (row) => {
    const name = nameOf(row);
    const { id = "", side = "" } = name === null ? {} : run.parts(name);
    return { node: id, ...(run.sided && { side }), ...(details.people?.labels && { name: details.label(name) }) };
  };
  return { title: "Node", value: (row) => details.label(nameOf(row)), cell: (row) => nameButton(nameOf(row), view), fields };
}

function communityColumn(view, title, idOf, level) {
  return { title, value: idOf, cell: (row) => chip(idOf(row), view, level) };
}

/** `moveOf` gives a row's move, or null. In the file a time is in seconds, as in shoal's output. */
function timeColumn(view, title, moveOf) {
  const cell = (row) => moveOf(row) && [moment(moveOf(row), view), !moveOf(row).kind && revision(moveOf(row))];
  return { title, value: (row) => moveOf(row)?.time ?? null, cell };
}

function numberColumn(title, value, format = figure) {
  return { title, value, cell: (row) => value(row) !== null && format(value(row)) };
}

// What is known of nodes beyond their labels: names, attributes, and the tracker's figures and ties.

const CENTRAL_MEMBERS = 2;

/** Text as a search sees it: without case, accents and spare blanks. */
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/\s+/g, " ").trim();

class Details {
  #searchable = null;

  constructor(run, { portrait = null, people = null, evidence = [] }) {
    Object.assign(this, { run, portrait, people });
    this.evidence = new Map(evidence.map((each) => [each.name, each]));
    const places = (names = []) => names.reduce((map, name, place) => map.set(name, place), new Map());
    this.inPortrait = places(portrait?.names);
    this.inPeople = places(people?.names);
  }

  /** What to call a node. One that the daemon has forgotten has no name. */
  label(name) {
    if (name === null) return "a forgotten node";
    const given = this.people?.labels?.[this.inPeople.get(name)];
    const { id, side } = this.run.parts(name);
    return given || (side ? `${id} (${side})` : id);
  }

  /** The node's attributes, as [column, value] pairs. */
  attributes(name) {
    const place = this.inPeople.get(name);
    const pairs = (this.people?.attributes ?? []).map(({ title, values, codes }) => [title, values[codes[place]]]);
    return pairs.filter(([, value]) => value);
  }

  /** The node's "confidence", "activity", "inside" or "bridging" in the portrait, or null. */
  figure = (name, which) => this.portrait?.[which][this.inPortrait.get(name)] ?? null;

  /** The traffic that a node has within its community. */
  centrality = (name) => this.figure(name, "activity") * this.figure(name, "inside");

  /** The ties whose two ends pass a test of names, the strongest first. */
  ties(wanted) {
    const { names, ties } = this.portrait ?? {};
    const found = [];
    ties?.weight.forEach((weight, i) => {
      const [source, target] = [names[ties.source[i]], names[ties.target[i]]];
      if (wanted(source, target)) found.push({ source, target, weight });
    });
    return found.sort((a, b) => b.weight - a.weight);
  }

  /** Of each column's commonest value among these nodes, the one that sets them apart most. */
  commonest(nodes) {
    let best = null;
    for (const { title, values, codes, shares } of this.people?.attributes ?? []) {
      const counts = new Map();
      for (const node of nodes) {
        const code = codes[this.inPeople.get(this.run.names[node])];
        if (values[code]) counts.set(code, (counts.get(code) ?? 0) + 1);
      }
      const [code, count] = [...counts].reduce((most, each) => (each[1] > most[1] ? each : most), [null, 0]);
      const share = count / nodes.length;
      const excess = share - shares[code];
      if (count >= Math.min(2, nodes.length) && !(best?.excess >= excess)) best = { title, value: values[code], share, excess };
    }
    return best;
  }

  /** The names of the most central of these nodes, the first of them first. */
  central(nodes, most = CENTRAL_MEMBERS) {
    const names = nodes.map((node) => this.run.names[node]).filter((name) => name !== null);
    const ranked = names.map((name) => [name, this.centrality(name)]).sort((a, b) => b[1] - a[1]);
    return ranked.slice(0, most).map(([name]) => name);
  }

  /** A word for a community: the attribute of most of its members, if they share one. */
  caption(nodes) {
    const common = this.commonest(nodes);
    return common?.share > 0.5 ? common.value : "";
  }

  /** The names whose id or display name is `text`, and those that only come near it. */
  search(text) {
    const { run } = this;
    this.#searchable ??= [...new Set([...run.names, ...this.inPortrait.keys(), ...this.inPeople.keys()])]
      .filter((name) => name !== null)
      .map((name) => {
        const forms = [run.parts(name).id, this.people?.labels?.[this.inPeople.get(name)]].filter((form) => form != null);
        return { name, forms, plain: forms.map(folded) };
      });
    const wanted = folded(text);
    const words = wanted.split(" ");
    const found = this.#searchable.filter(({ plain }) => words.every((word) => plain.some((form) => form.includes(word))));
    const tests = [
      ({ forms }) => forms.includes(text),
      ({ forms }) => forms.includes(text.trim()),
      ({ plain }) => plain.includes(wanted),
    ];
    const same = new Set(tests.map((test) => found.filter(test)).find((some) => some.length));
    const rank = ({ plain }) => Math.min(...plain.map((form) => form.length + (form.startsWith(wanted) ? 0 : 1e6)));
    const near = found.filter((each) => !same.has(each)).map((each) => [each.name, rank(each)]);
    return { same: [...same].map(({ name }) => name), near: near.sort((a, b) => a[1] - b[1]).map(([name]) => name) };
  }
}

// The live page: asks the daemon again and again, and says how far what is shown can be trusted.

const REFRESH_MS = 2000;
const REST_FACTOR = 10; // The next refresh waits this many times what the last one cost the daemon.
const PATIENCE_MS = 30000;
const OVERDUE_MS = 4000; // An answer that is this late makes the page stale.

class Live {
  /** The last answer, when it came, and how long the page then meant to wait. */
  state = null;
  answered = performance.now();
  rest = REFRESH_MS;
  failed = false;
  details = {};
  turn = 0;

  constructor(view) {
    this.view = view;
    setInterval(() => this.showStatus(), REFRESH_MS / 4);
    document.addEventListener("visibilitychange", () => document.hidden || this.refresh());
  }

  /** The daemon's answer about the chosen graph, or null. */
  async ask(path, query = {}) {
    const { graph } = this.view.choice;
    const fields = new URLSearchParams({ ...query, ...(graph !== null && { key: graph }) });
    try {
      const answer = await fetch(`${path}?${fields}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
      return answer.ok ? await answer.json() : null;
    } catch {
      return null;
    }
  }

  /**
   * What the daemon last said of a node: its moves and evidence, null if it has no such node, or
   * undefined until it answers. It is asked once a refresh, and the node is then drawn again.
   */
  node(name, level) {
    const key = JSON.stringify([this.view.choice.graph, name, level]);
    if (this.asked?.key !== key) this.asked = { key };
    const { asked } = this;
    if (!asked.waiting && asked.turn !== this.turn && !this.silent()) {
      Object.assign(asked, { waiting: true, turn: this.turn });
      this.ask("node.json", { name, level }).then((answer) => {
        Object.assign(asked, { waiting: false, turn: this.turn, answer });
        if (asked === this.asked && this.view.run) drawNode(this.view);
      });
    }
    return asked.answer;
  }

  /** The names of the nodes with this id, which a sample may lack. */
  async find(id) {
    const names = this.view.run.sided ? [`source:${id}`, `target:${id}`] : [id];
    const answers = await Promise.all(names.map((name) => this.ask("node.json", { name })));
    return names.filter((_, i) => answers[i]);
  }

  /** Another graph was chosen: nothing of the old one may stay. */
  switched() {
    Object.assign(this.view, { colours: new Colours(), lanes: [], example: null });
    this.details = {};
    $("search").value = "";
    show("matches");
    this.showGraphs();
    this.view.load(null, {}, "Waiting for the daemon to send this graph.");
    this.view.draw();
    return this.refresh();
  }

  /** Fetch and draw the daemon's state, and go on doing so. A later call takes over. */
  async refresh() {
    const turn = ++this.turn;
    try {
      const state = document.hidden && this.state ? undefined : await this.ask("live.json");
      if (turn !== this.turn || state === undefined) return;
      this.failed = !state;
      if (state) await this.take(state, turn);
    } finally {
      this.showStatus();
      if (turn === this.turn) setTimeout(() => turn === this.turn && this.refresh(), this.failed ? REFRESH_MS : this.rest);
    }
  }

  async take(state, turn) {
    const { view } = this;
    Object.assign(this, { state, answered: performance.now(), rest: Math.max(REFRESH_MS, REST_FACTOR * 1000 * state.seconds) });
    if (view.choice.graph === null && state.key !== null) {
      view.choice.graph = state.key;
      history.replaceState(null, "", address(view.choice));
    }
    this.showGraphs();
    drawPulse(state);
    if (state.run && state.details !== this.details.version) {
      const details = await this.ask("details.json");
      if (turn !== this.turn) return;
      this.details = details ?? this.details;
    }
    // A redraw would cancel a drag that is under way. A graph that has gone stays, marked as stale.
    if (document.querySelector(".dragcover") || (view.run && !state.run)) return;
    view.load(state.run, this.details, `Nothing to show yet: ${state.missing}.`);
    view.draw();
  }

  silent = () => this.failed || performance.now() - this.answered > this.rest + OVERDUE_MS;

  showGraphs() {
    const { graph } = this.view.choice;
    const held = this.state?.graphs ?? [];
    const keys = graph === null || held.includes(graph) ? held : [graph, ...held];
    show("graphs", keys.map((key) => element("option", { value: key, "data-key": key }, held.includes(key) ? key : `${key} (not here)`)));
    Object.assign($("graphs"), { hidden: !keys.length, value: graph });
  }

  showStatus() {
    const { state, view } = this;
    if (!state && !this.silent()) return;
    const age = `${whole((performance.now() - this.answered) / 1000)} s`;
    const missing = state?.missing && (view.run || view.choice.graph !== null);
    const [kind, text] = [
      [this.silent(), "bad", `the daemon does not answer${view.run ? `: this is how things stood ${age} ago` : ""}`],
      [state?.not_ready, "bad", `not ready: ${state?.not_ready}`],
      [missing, "bad", `${state?.missing}${view.run ? "; this is how it last stood" : ""}`],
      [state?.troubles.length, "warning", state?.troubles.join("; ")],
      [true, "", "ready"],
    ].find(([applies]) => applies).slice(1);
    show("status", text);
    Object.assign($("status"), { hidden: false, className: kind });
    document.body.classList.toggle("stale", this.silent() || Boolean(state?.missing && view.run));
  }
}

// A run's log of moves, and what follows from it: sizes, flows, movers, members.

const GONE = -2; // The community of an absent node; -1 is that of a node with no label yet.

/** The first index in [0, length) at which `holds` is true, given that it stays true after. */
function bisect(length, holds) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (holds(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

class Run {
  constructor(payload) {
    Object.assign(this, payload);
    this.clock = new Clock(payload.dated);
    this.weight = 1 / payload.share;
    const moments = [this.span[0], ...this.times, this.span[1]];
    // The least time between two snapshots, as far as the log tells.
    this.pace = moments.reduce((least, time, i) => Math.min(least, time - moments[i - 1] || least), Infinity);
    // Node i's moves are those from starts[i] up to starts[i + 1], in time order.
    this.starts = new Int32Array(this.counts.length + 1);
    this.counts.forEach((count, node) => (this.starts[node + 1] = this.starts[node] + count));
  }

  /** Up to `count` times from `start` to `end`, at each of which the log is exact. */
  columns(start, end, count) {
    const { origin, step, until } = this.grid ?? { until: -Infinity };
    const exact = (time, round) =>
      time >= until ? time : Math.min(origin + round((time - origin) / step) * step, until);
    [start, end] = [exact(start, Math.floor), exact(end, Math.ceil)];
    // Columns closer together than the snapshots would only repeat each other.
    const steps = Math.max(Math.min(count - 1, Math.round((end - start) / this.pace)), 1);
    let stride = (end - start) / steps;
    if (start < until) stride = Math.ceil(stride / step) * step;
    const times = [start];
    while (stride > 0 && times.at(-1) + 1.5 * stride < end) times.push(start + times.length * stride);
    return end > start ? [...times, end] : times;
  }

  /** Call `visit(column, from, to)` for each node's net move since the column before. */
  eachMove(columns, visit) {
    const columnOf = this.times.map((time) => bisect(columns.length, (c) => columns[c] >= time));
    for (let node = 0; node < this.counts.length; node++) {
      let from = GONE;
      for (let move = this.starts[node], end = this.starts[node + 1]; move < end; move++) {
        const column = columnOf[this.when[move]];
        if (column === columns.length) break;
        if (move + 1 < end && columnOf[this.when[move + 1]] === column) continue;
        if (this.community[move] !== from) visit(column, from, this.community[move]);
        from = this.community[move];
      }
    }
  }

  /** A map from each community to its size at each column. */
  sizes(columns) {
    const sizes = new Map();
    const row = (id) => sizes.get(id) ?? sizes.set(id, new Array(columns.length).fill(0)).get(id);
    this.eachMove(columns, (column, from, to) => {
      if (from >= 0) row(from)[column] -= this.weight;
      if (to >= 0) row(to)[column] += this.weight;
    });
    for (const values of sizes.values()) {
      for (let column = 1; column < values.length; column++) values[column] += values[column - 1];
    }
    return sizes;
  }

  /**
   * flows[c][a][b]: the nodes that go from lane a at column c - 1 to lane b at column c. The lanes
   * are the `shown` communities, then one for all others, then one for absent or unlabelled nodes.
   */
  flows(columns, shown) {
    const lanes = new Map(shown.map((id, lane) => [id, lane]));
    const [others, absent] = [shown.length, shown.length + 1];
    const laneOf = (id) => (id < 0 ? absent : (lanes.get(id) ?? others));
    const zeros = () => new Array(absent + 1).fill(0);
    const flows = columns.map(() => zeros().map(zeros));
    this.eachMove(columns, (column, from, to) => {
      const [a, b] = [laneOf(from), laneOf(to)];
      if (a !== b) flows[column][a][b] += this.weight;
    });
    for (let column = 1; column < columns.length; column++) {
      for (let lane = 0; lane < absent; lane++) {
        const before = sum(flows[column - 1].map((row) => row[lane]));
        flows[column][lane][lane] = before - sum(flows[column][lane]);
      }
    }
    return flows;
  }

  /** Every named node that changed community in (start, end], with its last change; newest first. */
  movers(start, end) {
    const found = [];
    this.names.forEach((name, node) => {
      let [last, moves] = [0, 0];
      for (let move = this.starts[node] + 1; move < this.starts[node + 1]; move++) {
        const time = this.times[this.when[move]];
        if (time <= start || time > end) continue;
        if (this.community[move] >= 0 && this.community[move - 1] >= 0) [last, moves] = [move, moves + 1];
      }
      if (moves && name !== null) {
        const [from, to] = [this.community[last - 1], this.community[last]];
        found.push({ name, from, to, moves, time: this.times[this.when[last]] });
      }
    });
    return found.sort((a, b) => b.time - a.time);
  }

  members(id, time) {
    return this.names.filter((name, node) => {
      let move = this.starts[node + 1] - 1;
      while (move >= this.starts[node] && this.times[this.when[move]] > time) move--;
      return name !== null && move >= this.starts[node] && this.community[move] === id;
    });
  }

  /** The names that contain `text` in any case: an exact match first, then the shortest. */
  search(text) {
    const wanted = text.toLowerCase();
    const found = this.names.filter((name) => name?.toLowerCase().includes(wanted));
    return found.sort((a, b) => (b === text) - (a === text) || a.length - b.length);
  }

  /** A node's moves, in the shape of the daemon's look-up; null if the log does not hold it. */
  node(name) {
    const node = this.names.indexOf(name);
    if (node < 0) return null;
    const history = [];
    for (let move = this.starts[node]; move < this.starts[node + 1]; move++) {
      history.push({ time: this.times[this.when[move]], community: this.community[move] });
    }
    const percent = this.confidence[node];
    return { node: name, history, confidence: percent === null ? null : percent / 100 };
  }
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);

// One level's log of moves, and what follows from it: sizes, flows, movers, members.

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

const entry = (map, key, make) => map.get(key) ?? map.set(key, make()).get(key);

class Log {
  /** Each node of the log stands for `weight` nodes of the graph. */
  constructor(plain, weight) {
    Object.assign(this, plain, { weight });
    // Node i's moves are those from starts[i] up to starts[i + 1], in time order.
    this.starts = new Int32Array(this.counts.length + 1);
    this.counts.forEach((count, node) => (this.starts[node + 1] = this.starts[node] + count));
  }

  time = (move) => this.times[this.when[move]];

  /** Whether moves at `time` may have been netted with others. */
  netted = (time) => this.grid !== null && time <= this.grid.until;

  /** The nearest time at which the log is exact: before `time` with Math.floor, after with Math.ceil. */
  exact(time, round) {
    if (!this.grid || time >= this.grid.until) return time;
    const { origin, step, until } = this.grid;
    return Math.min(origin + round((time - origin) / step) * step, until);
  }

  exactAt = (time) => this.exact(time, Math.floor) === time;

  /** A node's community at a time. */
  at(node, time) {
    let move = this.starts[node + 1] - 1;
    while (move >= this.starts[node] && this.time(move) > time) move--;
    return move < this.starts[node] ? GONE : this.community[move];
  }

  /** The nodes by their community at a time. */
  grouped(time, nodes = this.counts.keys()) {
    const groups = new Map();
    for (const node of nodes) {
      const id = this.at(node, time);
      if (id !== GONE) entry(groups, id, Array).push(node);
    }
    return groups;
  }

  /** Up to `count` times from `start` to `end`, a multiple of `pace` apart, at which the log is exact. */
  columns(start, end, count, pace) {
    const unit = this.netted(start) ? this.grid.step : pace;
    const even = (end - start) / (count - 1);
    const stride = unit ? Math.ceil(even / unit) * unit : even;
    const times = [start];
    while (stride > 0 && times.at(-1) + 1.5 * stride < end) times.push(start + times.length * stride);
    return end > start ? [...times, end] : times;
  }

  /** Call `visit(column, from, to, revised)` for each node's net move since the column before. */
  eachMove(columns, visit) {
    const columnOf = this.times.map((time) => bisect(columns.length, (c) => columns[c] >= time));
    for (let node = 0; node < this.counts.length; node++) {
      let [from, revised] = [GONE, 1];
      for (let move = this.starts[node], end = this.starts[node + 1]; move < end; move++) {
        const column = columnOf[this.when[move]];
        if (column === columns.length) break;
        revised &= this.revised[move];
        if (move + 1 < end && columnOf[this.when[move + 1]] === column) continue;
        if (this.community[move] !== from) visit(column, from, this.community[move], revised);
        from = this.community[move];
        revised = 1;
      }
    }
  }

  /** For each community with members in the period, its `sizes` from each of its `times` on. */
  sizes(start, end) {
    const later = this.times.filter((time) => time > start && time <= end).map((time) => this.exact(time, Math.ceil));
    const columns = [start, ...new Set(later)];
    const changes = columns.map(() => new Map());
    const add = (map, id, nodes) => id >= 0 && map.set(id, (map.get(id) ?? 0) + nodes);
    this.eachMove(columns, (column, from, to) => {
      add(changes[column], from, -this.weight);
      add(changes[column], to, this.weight);
    });
    const series = new Map();
    changes.forEach((gains, column) => {
      for (const [id, gain] of gains) {
        const { times, sizes } = entry(series, id, () => ({ times: [], sizes: [] }));
        times.push(columns[column]);
        sizes.push((sizes.at(-1) ?? 0) + gain);
      }
    });
    return series;
  }

  /**
   * flows[c][a][b]: the nodes that go from lane a at column c - 1 to lane b at column c, and in
   * `revised`, those that revisions alone moved. The lanes are the `shown` communities, then one
   * for all others, then one for absent or unlabelled nodes.
   */
  flows(columns, shown) {
    const lanes = new Map(shown.map((id, lane) => [id, lane]));
    const [others, absent] = [shown.length, shown.length + 1];
    const laneOf = (id) => (id < 0 ? absent : (lanes.get(id) ?? others));
    const zeros = () => new Array(absent + 1).fill(0);
    const [flows, revised] = [0, 1].map(() => columns.map(() => zeros().map(zeros)));
    this.eachMove(columns, (column, from, to, revision) => {
      const [a, b] = [laneOf(from), laneOf(to)];
      if (a === b) return;
      flows[column][a][b] += this.weight;
      revised[column][a][b] += this.weight * revision;
    });
    for (let column = 1; column < columns.length; column++) {
      for (let lane = 0; lane < absent; lane++) {
        const before = sum(flows[column - 1].map((row) => row[lane]));
        flows[column][lane][lane] = before - sum(flows[column][lane]);
      }
    }
    return { flows, revised };
  }

  /** A node's moves, oldest first. One is `netted` if others may have been folded into it. */
  history(node) {
    const moves = [];
    for (let move = this.starts[node]; move < this.starts[node + 1]; move++) moves.push(this.move(node, move));
    return moves;
  }

  move(node, move) {
    const [time, to] = [this.time(move), this.community[move]];
    const from = move > this.starts[node] ? this.community[move - 1] : GONE;
    const netted = this.netted(time) && (move + 1 < this.starts[node + 1] || to === GONE);
    return { node, time, from, to, netted, revised: Boolean(this.revised[move]) };
  }

  /**
   * Each node that changed community in the period, into or out of community `id` if that is not
   * null, with its last such move and their count; and how many revisions were left out.
   */
  movers(start, end, id, revisions) {
    const rows = [];
    let hidden = 0;
    for (let node = 0; node < this.counts.length; node++) {
      let [last, moves] = [0, 0];
      for (let move = this.starts[node] + 1; move < this.starts[node + 1]; move++) {
        const time = this.time(move);
        const from = this.community[move - 1];
        const to = this.community[move];
        if (time < start || time > end || from < 0 || to < 0 || (id !== null && from !== id && to !== id)) continue;
        if (this.revised[move] && !revisions) hidden++;
        else [last, moves] = [move, moves + 1];
      }
      if (moves) rows.push(Object.assign(this.move(node, last), { moves }));
    }
    return { rows, hidden };
  }

  /** Each node that was in a community during the period, with the moves that began and ended its last stay. */
  stays(id, start, end) {
    const found = [];
    for (let node = 0; node < this.counts.length; node++) {
      const after = this.starts[node + 1];
      for (let move = after - 1; move >= this.starts[node]; move--) {
        if (this.community[move] !== id || this.time(move) > end) continue;
        const left = move + 1 < after && this.time(move + 1) <= end ? this.move(node, move + 1) : null;
        if (!left || left.time > start) found.push({ node, joined: this.move(node, move), left });
        break;
      }
    }
    return found;
  }

  /** The last members of communities, given a map from each to the time at which it emptied. */
  lastMembers(ends) {
    const members = new Map();
    for (let node = 0; ends.size && node < this.counts.length; node++) {
      for (let move = this.starts[node]; move + 1 < this.starts[node + 1]; move++) {
        const id = this.community[move];
        if (ends.get(id) === this.exact(this.time(move + 1), Math.ceil)) entry(members, id, Array).push(node);
      }
    }
    return members;
  }
}

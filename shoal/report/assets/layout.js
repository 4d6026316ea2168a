// Places the discs of a network in a box: linked ones near each other, and none on another.

const LAYOUT_ROUNDS = 250;
const GOLDEN_ANGLE = 2.399963;
const GRAVITY = 0.6;
const PULL = 3;
const CAPTION_ROOM = 18; // pixels under a disc

/** Points in no particular unit. Springs pull by a link's share of its ends' traffic; all points repel. */
function spread(spots, links) {
  const points = new Map(spots.map(({ key }, i) => {
    const [radius, angle] = [Math.sqrt(i + 0.5), i * GOLDEN_ANGLE];
    return [key, { x: radius * Math.cos(angle), y: radius * Math.sin(angle), traffic: 0 }];
  }));
  const springs = links.map(({ source, target, weight }) => [points.get(source), points.get(target), weight]);
  for (const [a, b, weight] of springs) [a.traffic, b.traffic] = [a.traffic + weight, b.traffic + weight];
  const all = [...points.values()];
  for (let round = 0; round < LAYOUT_ROUNDS; round++) {
    for (const a of all) {
      [a.dx, a.dy] = [-GRAVITY * a.x, -GRAVITY * a.y];
      for (const b of all) {
        const squared = (a.x - b.x) ** 2 + (a.y - b.y) ** 2 + 0.01;
        a.dx += (a.x - b.x) / squared;
        a.dy += (a.y - b.y) / squared;
      }
    }
    for (const [a, b, weight] of springs) {
      const pull = (PULL * weight) / Math.sqrt(a.traffic * b.traffic) || 0;
      const [dx, dy] = [pull * (b.x - a.x), pull * (b.y - a.y)];
      [a.dx, a.dy, b.dx, b.dy] = [a.dx + dx, a.dy + dy, b.dx - dx, b.dy - dy];
    }
    const stride = 0.5 * (1 - round / LAYOUT_ROUNDS);
    for (const a of all) {
      const scale = stride / Math.max(Math.hypot(a.dx, a.dy), 1);
      [a.x, a.y] = [a.x + scale * a.dx, a.y + scale * a.dy];
    }
  }
  return points;
}

/** Give each spot an `x` and a `y`: its point, stretched to the box, and then clear of the others. */
function place(spots, points, width, height) {
  const reach = largest(spots.map(({ radius }) => radius));
  for (const [axis, length] of [["x", width], ["y", height - CAPTION_ROOM]]) {
    const values = spots.map(({ key }) => points.get(key)[axis]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const margin = Math.min(length / 2, Math.max(reach + 4, length / (spots.length + 2), axis === "x" ? 44 : 0));
    spots.forEach((spot, i) => (spot[axis] = margin + (length - 2 * margin) * (high - low > 0.01 ? (values[i] - low) / (high - low) : 0.5)));
  }
  const gap = Math.max(CAPTION_ROOM, Math.sqrt((width * height) / spots.length) / 4);
  for (let round = 0; round < LAYOUT_ROUNDS / 5; round++) {
    for (const a of spots) {
      for (const b of spots) {
        const distance = Math.hypot(a.x - b.x, a.y - b.y);
        const overlap = a.radius + b.radius + gap - distance;
        if (!distance || overlap <= 0) continue;
        [a.x, a.y] = [a.x + ((a.x - b.x) * overlap) / distance / 2, a.y + ((a.y - b.y) * overlap) / distance / 2];
      }
      a.x = Math.min(Math.max(a.x, a.radius + 2), width - a.radius - 2);
      a.y = Math.min(Math.max(a.y, a.radius + 2), height - a.radius - CAPTION_ROOM);
    }
  }
}

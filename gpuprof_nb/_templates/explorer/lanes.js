// Lays events out in lanes in which none overlaps another, and reduces a lane to bars.

const DRAWN = ["kernels", "transfers", "calls", "waits", "ranges", "lines", "python"];
const WORK = DRAWN.slice(0, 2);

// An event is a place in DRAWN and a row, in one number.
const tableOf = (ref) => DRAWN[ref & 7];
const rowOf = (ref) => ref >> 3;

class Lane {
  constructor(tables, refs) {
    Object.assign(this, { tables, refs });
    [this.start, this.end] = [new Float64Array(refs.length), new Float64Array(refs.length)];
    const drawn = DRAWN.map((name) => tables[name]);
    for (let at = 0; at < refs.length; at++) {
      this.start[at] = drawn[refs[at] & 7].start[rowOf(refs[at])];
      this.end[at] = drawn[refs[at] & 7].end[rowOf(refs[at])];
    }
  }

  event(at) {
    return this.tables[tableOf(this.refs[at])].event(rowOf(this.refs[at]));
  }

  // The table and the code of the name that give it a colour and a label.
  look(at) {
    const [table, row] = [this.tables[tableOf(this.refs[at])], rowOf(this.refs[at])];
    const trait = table.trait[row];
    return [table.name, table.traits.name[trait], table.traits.waited?.[trait]];
  }

  // `marks` has a byte for each row of some tables.
  only(marks) {
    const byPlace = DRAWN.map((name) => marks[name]);
    return new Lane(this.tables, this.refs.filter((ref) => byPlace[ref & 7]?.[rowOf(ref)]));
  }
}

// From the kernel's overview, where an entry may stand for many events and is named for the longest.
class ReducedLane {
  constructor(columns, track) {
    Object.assign(this, columns, { track });
  }

  event(at) {
    const [[table, name], start] = [this.look(at), this.longestStart[at]];
    return { table, name, track: this.track, start, end: start + this.longest[at] };
  }

  look(at) {
    return [this.tables[this.table[at]], this.name[at]];
  }
}

function lanesOf(tables, trackCount) {
  const members = Array.from({ length: trackCount }, () => []);
  DRAWN.forEach((name, place) => {
    const { trait, traits, size } = tables[name];
    for (let row = 0; row < size; row++) members[traits.track[trait[row]]]?.push((row << 3) | place);
  });
  return members.map((refs) => stacked(new Lane(tables, Int32Array.from(refs))));
}

function stacked(all) {
  const { start, end, refs } = all;
  const before = (a, b) => start[a] - start[b] || end[b] - end[a];
  let [isOrdered, isFlat] = [true, true];
  for (let at = 1; at < refs.length && isOrdered; at++) {
    isOrdered = before(at - 1, at) <= 0;
    isFlat &&= end[at - 1] <= start[at];
  }
  if (isOrdered && isFlat) return [all];
  const order = Array.from(refs.keys());
  if (!isOrdered) order.sort(before);
  const [lanes, reach] = [[], []];
  for (const at of order) {
    let depth = 0;
    while (depth < reach.length && reach[depth] > start[at] && depth < 255) depth++;
    (lanes[depth] ??= []).push(refs[at]);
    reach[depth] = end[at];
  }
  return lanes.map((lane) => new Lane(all.tables, Int32Array.from(lane)));
}

// An event of a pixel or more is a bar of its true width. The others share a bar for each pixel.
function barsOf({ start, end, busy, count, longest }, [from, to], width) {
  const pixel = (to - from) / width;
  const bars = [];
  for (let next = lowerBound(end, from); next < start.length && start[next] <= to; ) {
    const [left, length] = [(start[next] - from) / pixel, end[next] - start[next]];
    if (length >= pixel) {
      const [held, spent] = count?.[next] > 1 ? [count[next], busy[next]] : [1, length];
      bars.push({ left, right: left + length / pixel, at: next++, count: held, busy: spent, share: spent / length });
      continue;
    }
    const edge = from + (Math.floor(left) + 1) * pixel;
    let [at, most, held, spent] = [next, -1, 0, 0];
    do {
      const own = end[next] - start[next];
      const peak = longest ? longest[next] : own;
      if (peak > most) (at = next), (most = peak);
      held += count ? count[next] : 1;
      spent += busy ? busy[next] : own;
    } while (++next < start.length && start[next] < edge && end[next] - start[next] < pixel);
    bars.push({ left: Math.floor(left), right: Math.floor(left) + 1, at, count: held, busy: spent, share: spent / pixel });
  }
  return bars;
}

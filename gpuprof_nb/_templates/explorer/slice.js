// Some or all of a profile's events, and what launched what among them.

class Slice {
  #lanes;

  constructor({ tables, ...rest }, trackCount) {
    Object.assign(this, rest, { trackCount });
    this.tables = Object.fromEntries(Object.entries(tables).map(([name, each]) => [name, new Table(name, each)]));
  }

  get lanes() {
    return (this.#lanes ??= lanesOf(this.tables, this.trackCount));
  }

  // The row of the call that launched a kernel or transfer, or -1.
  launchOf(table, row) {
    return this.tables.calls.rowOf(this.tables[table].own.call[row]);
  }

  // By table, the rows of the work that a call launched.
  workOfCall(row) {
    const { calls } = this.tables;
    const id = calls.idOf(row) - calls.value("outer", row);
    return this.#work((table, each) => table.own.call[each] === id);
  }

  // Likewise, of what the ranges' threads launched inside them, or autograd did for those threads.
  workOfRanges(rows) {
    const { calls, ranges } = this.tables;
    const covers = new Map();
    for (const row of rows) {
      const thread = ranges.value("thread", row);
      if (!covers.has(thread)) covers.set(thread, { starts: [], ends: [] });
      const { starts, ends } = covers.get(thread);
      if (ranges.start[row] <= ends.at(-1)) ends.push(Math.max(ends.pop(), ranges.end[row]));
      else starts.push(ranges.start[row]), ends.push(ranges.end[row]);
    }
    const holds = (thread, time) => {
      const cover = covers.get(thread);
      return cover && cover.starts[lowerBound(cover.ends, time + 1)] <= time;
    };
    return this.#work((table, row) => {
      const call = this.launchOf(table.name, row);
      const [time, trait] = [calls.start[call], calls.trait[call]];
      return call >= 0 && (holds(calls.traits.thread[trait], time) || holds(calls.traits.served[trait], time));
    });
  }

  #work(test) {
    const rowsOf = (table) => table.rows().filter((row) => test(table, row));
    return Object.fromEntries(WORK.map((name) => [name, rowsOf(this.tables[name])]));
  }
}

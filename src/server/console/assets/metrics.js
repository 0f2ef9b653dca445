// The server's Prometheus metrics, read at one moment or as the change between two.

const unescaped = (text) => text.replace(/\\(.)/g, (_, c) => (c === 'n' ? '\n' : c));

export class Metrics {
  // `series` maps each series, as it is written, to {name, labels, value}.
  constructor(series, seconds) {
    this.series = series;
    this.seconds = seconds;
  }

  static parse(text) {
    const series = new Map();
    for (const line of text.split('\n')) {
      if (line === '' || line.startsWith('#')) continue;
      const key = line.slice(0, line.lastIndexOf(' '));
      const pairs = [...key.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)];
      const labels = Object.fromEntries(pairs.map(([, name, value]) => [name, unescaped(value)]));
      series.set(key, {name: key.split('{')[0], labels, value: Number(line.slice(key.length))});
    }
    return new Metrics(series, performance.now() / 1000);
  }

  // For counters and histograms. One that fell has started again.
  since(earlier) {
    const changes = [...this.series].map(([key, now]) => {
      const before = earlier.series.get(key)?.value ?? 0;
      return [key, {...now, value: now.value >= before ? now.value - before : now.value}];
    });
    return new Metrics(new Map(changes), this.seconds - earlier.seconds);
  }

  select(name, labels = {}) {
    const wanted = Object.entries(labels);
    return [...this.series.values()].filter(
        (each) =>
            each.name === name && wanted.every(([label, value]) => each.labels[label] === value));
  }

  sum(name, labels) {
    return this.select(name, labels).reduce((total, each) => total + each.value, 0);
  }

  // The values that a label takes, in the server's order.
  labelValues(name, label, labels) {
    return [...new Set(this.select(name, labels).map((each) => each.labels[label]))];
  }

  mean(histogram, labels) {
    return this.sum(`${histogram}_sum`, labels) / this.sum(`${histogram}_count`, labels);
  }

  // Each of a histogram's ranges, as {low, high, count}.
  ranges(histogram, labels) {
    const upTo = new Map();
    for (const {labels: {le}, value} of this.select(`${histogram}_bucket`, labels)) {
      const high = le === '+Inf' ? Infinity : Number(le);
      upTo.set(high, (upTo.get(high) ?? 0) + value);
    }
    return [...upTo].map(([high, count], i, all) => ({
                           low: all[i - 1]?.[0] ?? 0,
                           high,
                           count: count - (all[i - 1]?.[1] ?? 0),
                         }));
  }

  // Estimated within its range, as Prometheus does.
  quantile(histogram, share, labels) {
    const ranges = this.ranges(histogram, labels);
    let rank = share * ranges.reduce((total, range) => total + range.count, 0);
    for (const {low, high, count} of ranges) {
      if (count > 0 && rank <= count)
        return high === Infinity ? low : low + ((high - low) * rank) / count;
      rank -= count;
    }
    return NaN;
  }
}

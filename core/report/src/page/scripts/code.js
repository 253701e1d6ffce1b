"use strict";
// The functions and call paths, and what the reader has chosen among them. The list, the source,
// the flame graph and the tree all follow that.
const code = data.code && (({ metrics, files, ...given }) => {
  // An OpenMP region's line is shown beside its name anyway.
  const short = (name) => shortName(name.replace(/ @\S+:\d+ in /, " in "));
  const functions = given.functions.map((it, id) => ({
    tags: [], lines: [], ...it, id, paths: [], short: short(it.name), base: files[it.file]?.split("/").at(-1),
  }));
  const all = { id: -1, short: "all", name: "all", tags: [] };
  const top = { id: -1, function: all, activity: "setup", costs: metrics.map((it, at) => [at, 0, it.total]), children: [], depth: -1 };
  const paths = [];
  for (const [caller, name, activity, callersLine, costs, visits] of given.paths) {
    const parent = paths[caller] ?? top;
    const path = { id: paths.length, function: functions[name], activity, callersLine, costs, visits, parent, children: [], depth: parent.depth + 1 };
    [paths, parent.children, path.function.paths].forEach((list) => list.push(path));
  }
  const listeners = [];
  const tell = (change) => listeners.forEach((listener) => listener(change));
  const cost = (part) => ({ costs }, metric = self.metric) => costs.find((it) => it[0] === metric)?.[part] ?? 0;
  const heaviest = (list) => list.reduce((best, it) => (self.total(it) > self.total(best) ? it : best), list[0]);

  const self = {
    metrics, files, functions, paths, top, heaviest,
    metric: 0,
    chosen: {},
    words: [],
    own: cost(1),
    total: cost(2),
    share: (value) => value / (metrics[self.metric].total || 1),
    percent: (value) => (value > 0 && self.share(value) < 0.0005 ? "<0.1%" : `${(100 * self.share(value)).toFixed(1)}%`),
    amount: (value) => quantity(value, metrics[self.metric].unit),
    location: (it, line = it.line) => (it.base ? it.base + (line ? `:${line}` : "") : it.module ?? ""),
    stack(path) {
      const stack = [];
      for (; path !== top; path = path.parent) stack.push(path);
      return stack.reverse();
    },
    isFound: (it) => self.words.length > 0 && self.words.every((word) => `${it.name} ${self.location(it, null)}`.toLowerCase().includes(word)),
    follow: (listener) => listeners.push(listener),

    search(text) {
      self.words = text.toLowerCase().split(/\s+/).filter(Boolean);
      tell("search");
    },

    measure(metric) {
      if (metric === self.metric) return;
      self.metric = metric;
      tell("metric");
    },

    // Without a `path`, it takes the heaviest that fits. `from` is the view that asks.
    choose(chosen, { line, path, from } = {}) {
      const calls = chosen.paths.flatMap((it) => it.children).filter((it) => it.callersLine === line && self.total(it));
      self.chosen = { function: chosen, line, from, path: path ?? heaviest(calls)?.parent ?? heaviest(chosen.paths) };
      tell("choice");
    },

    // For a link from elsewhere, which does not know whether the place runs or waits.
    visit(chosen, line) {
      const costs = chosen.lines.find((it) => it[0] === line)?.[1] ?? chosen.costs;
      const times = costs.filter(([at]) => ["time", "wait_time"].includes(metrics[at].name));
      self.measure(times.sort((a, b) => b[2] - a[2])[0]?.[0] ?? costs[0]?.[0] ?? 0);
      self.choose(chosen, { line });
    },
  };
  return self;
})(data.code);

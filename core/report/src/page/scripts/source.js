"use strict";
// The chosen function: its lines with their text and cost, its callers and its callees.

// These lines of a function's file. `costs` has those that have any, by their numbers.
function sourceTable(chosen, numbers, costs, marked) {
  const text = data.quotes[chosen.file]?.lines ?? {};
  const texts = numbers.map((it) => text[it]?.replaceAll("\t", "    "));
  const indent = Math.min(...texts.filter((it) => it?.trim()).map((it) => it.search(/\S/)));
  const most = highest([...(costs?.values() ?? [])]);
  const rows = numbers.map((line, at) => make("tr", { class: classes({ chosen: line === marked, gap: at > 0 && line > numbers[at - 1] + 1 }) },
    costs && (costs.has(line) ? barCell(code.percent(costs.get(line)), costs.get(line) / most, "hot") : make("td")),
    make("th", { scope: "row" }, line),
    make("td", { class: "text" }, texts[at]?.slice(indent))));
  return make("table", { class: "text", "aria-label": `Lines of ${chosen.base}` }, make("tbody", {}, ...rows));
}

if (code) {
  const [MOST_NEIGHBOURS, MOST_IN_PATH, OTHER_PATHS, AROUND] = [6, 7, 3, 3];
  const pane = Object.assign(byId("source"), { tabIndex: -1 });

  function link(to, line, path, prefix) {
    const onclick = () => {
      code.choose(to, { line, path });
      pane.focus({ preventScroll: true });
    };
    return make("button", { class: "link", title: to.name, onclick },
      prefix && make("small", {}, `${prefix} `), to.short, line && make("small", {}, `:${line}`));
  }

  // `calls` are paths, and `end` gives the path at each one's other end. A recursion counts once.
  function neighbours(calls, end, hasLine) {
    const sums = new Map();
    for (const call of calls) {
      const isSame = (it) => it !== call && it.function === call.function && (hasLine || it.parent.function === call.parent.function);
      const other = end(call);
      if (other === code.top || !code.total(call) || other.function === code.chosen.function || code.stack(call).some(isSame)) continue;
      sums.set(other.function, [...(sums.get(other.function) ?? []), call]);
    }
    const all = [...sums.values()].map((list) => [sum(list.map((it) => code.total(it))), code.heaviest(list)]).sort((a, b) => b[0] - a[0]);
    const links = all.slice(0, MOST_NEIGHBOURS).map(([value, call]) => link(end(call).function, hasLine ? call.callersLine : null, end(call), code.percent(value)));
    return all.length > MOST_NEIGHBOURS ? [...links, make("small", {}, `and ${all.length - MOST_NEIGHBOURS} more`)] : links;
  }

  function chain(path) {
    const stack = code.stack(path);
    const links = stack.map((it, at) => link(it.function, stack[at + 1]?.callersLine, it));
    const hidden = links.length - MOST_IN_PATH;
    if (hidden > 1) links.splice(2, hidden, make("small", {}, `${hidden} more calls`));
    return [make("small", {}, code.percent(code.total(path))), ...links.flatMap((it, at) => (at ? [make("small", {}, "›"), it] : [it]))];
  }

  function whyNoText({ file, line, lines, paths }) {
    const quote = data.quotes[file];
    if (quote?.withheld) return `No text: ${quote.withheld}.`;
    if (quote?.lines && lines.length) return null;
    if (lines.length) return "No text: the page quotes only the hottest files of your own code.";
    if (line) return "The profile has no costs for this function's single lines.";
    const isProgram = paths.length && paths.every((it) => it.parent === code.top);
    return isProgram ? "This is a whole program. Follow its callees." : "No lines are known. For a library's function, follow its callers. Your own code needs a build with -g.";
  }

  function lines({ function: chosen, line: marked }) {
    const costs = new Map(chosen.lines.map(([line, costs]) => [line, code.total({ costs })]).filter((it) => it[1]));
    const text = data.quotes[chosen.file]?.lines ?? {};
    const numbers = new Set(marked ? [marked, ...costs.keys()] : costs.keys());
    for (const line of [...numbers]) {
      for (let near = line - AROUND; near <= line + AROUND; near++) if (near in text) numbers.add(near);
    }
    marked ??= [...costs].sort((a, b) => b[1] - a[1])[0]?.[0];
    return numbers.size > 0 && sourceTable(chosen, [...numbers].sort((a, b) => a - b), costs, marked);
  }

  function draw() {
    const { function: chosen, path, line } = code.chosen;
    const part = (name, value) => `${name} ${code.amount(value)} (${code.percent(value)})`;
    const isThrottled = chosen.tags.includes("throttled");
    const facts = [
      ...(isThrottled && !code.total(chosen) ? ["Its time is its callers'"] : [part("Own", code.own(chosen)), part("with callees", code.total(chosen))]),
      chosen.visits && (isThrottled ? "at least " : "") + counted(chosen.visits, "call"), ...chosen.tags,
    ];
    const [why, at] = [whyNoText(chosen), line ?? chosen.line];
    const table = lines(code.chosen);
    const box = make("div", { class: classes({ box: true, empty: !table }), tabindex: 0, role: "group", "aria-label": "Source lines" },
      why && make("p", { class: "quiet" }, why), table);
    const others = chosen.paths.filter((it) => it !== path && code.share(code.total(it)) >= 0.005).sort((a, b) => code.total(b) - code.total(a));
    const links = [
      ["Call path", path && chain(path)],
      ["Callers", neighbours(chosen.paths, (it) => it.parent, true)],
      ["Callees", neighbours(chosen.paths.flatMap((it) => it.children), (it) => it, false)],
      ...others.slice(0, OTHER_PATHS).map((it) => ["Also by", chain(it)]),
    ].filter(([, list]) => list?.length);
    const name = make("h3", { class: "name" }, chosen.short);
    pane.replaceChildren(
      chosen.short === chosen.name ? name : make("details", {}, make("summary", { title: "The whole name" }, name), make("p", { class: "name" }, chosen.name)),
      make("p", { class: "quiet" }, make("span", { class: "file" }, chosen.base ? code.files[chosen.file] + (at ? `:${at}` : "") : chosen.module)),
      make("p", { class: "quiet" }, facts.filter(Boolean).join(" · ")),
      box,
      make("dl", {}, ...links.map(([title, list]) => make("div", {}, make("dt", {}, title), make("dd", {}, ...list)))));
    reveal(box, box.querySelector(".chosen"), true);
  }

  code.follow((change) => change !== "search" && code.chosen.function && draw());
}

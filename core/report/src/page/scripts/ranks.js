"use strict";
// Nodes, ranks and threads side by side, and the matrix of who sends to whom.
{
  const [FIRST_ROWS, MORE_ROWS, MOST_BARS] = [8, 100, 16];

  function rosterTable({ word, count, measures, rows }) {
    const tops = measures.map((_, at) => highest(rows.map((row) => row[2][at] ?? 0)));
    const columns = [
      { title: word[0].toUpperCase() + word.slice(1), value: (row) => row[0], isRising: true, class: "name" },
      ...measures.map(({ title }, at) => ({ title, value: (row) => row[2][at] ?? -1 })),
    ];
    const oddest = Math.min(...rows.flatMap((row) => row[3]));
    let [shown, isSorted] = [FIRST_ROWS, false];
    const [head, compare] = sortingHead(columns, columns[1 + (oddest < Infinity ? oddest : 0)], () => draw((isSorted = true)));
    const [body, status] = [make("tbody"), make("small")];
    const more = make("button", { onclick: () => draw((shown = shown < rows.length ? shown + MORE_ROWS : FIRST_ROWS)) });

    function row([name, detail, values, odd]) {
      const cell = (value, at) => {
        if (value === null) return make("td", { title: "not measured" }, "–");
        const element = barCell(quantity(value, measures[at].unit), value / tops[at], classes({ odd: odd.includes(at) }));
        if (odd.includes(at)) element.prepend(make("span", { role: "img", "aria-label": "stands out" }, value > measures[at].median ? "▲ " : "▼ "));
        return element;
      };
      return make("tr", {}, make("th", { scope: "row" }, name, " ", make("small", {}, detail)), ...values.map(cell));
    }

    // Until the reader sorts, those that stand out come first.
    function draw() {
      const isOdd = (it) => !isSorted && it[3].length > 0;
      body.replaceChildren(...[...rows].sort((a, b) => isOdd(b) - isOdd(a) || compare(a, b)).slice(0, shown).map(row));
      more.textContent = shown < rows.length ? "Show more" : "Show fewer";
      const kept = rows.length < count ? ". The page has only the highest and the lowest of each column" : "";
      status.textContent = `${number(Math.min(shown, rows.length))} of ${counted(count, word)}${kept}.`;
    }

    draw();
    const medians = make("tfoot", {}, make("tr", {}, make("th", { scope: "row" }, "Median"), ...measures.map((it) => make("td", {}, quantity(it.median, it.unit)))));
    return [
      make("div", { class: "scroll" }, make("table", { class: "list roster", "aria-label": `Each ${word}` }, head, body, count > 2 && medians)),
      word === "node" && make("p", { class: "quiet" }, "Each figure is the mean of the node's ranks. Traffic and power are those of the whole node."),
      rows.length > FIRST_ROWS && make("div", { class: "tools" }, more, status),
    ].filter(Boolean);
  }

  // A heat map that tells a cell's value to the pointer, a finger and the arrow keys.
  function cellMap({ label, cells, rowNames, columnNames, height, scale, describe }) {
    const [output, mark] = [make("output", { class: "pointed" }, "Point at a cell, tap it or use the arrow keys."), make("i", { class: "cell", hidden: "" })];
    const picture = focusable(make("div", { class: "frame" }, heatMap(cells, height), mark), `${label}. The arrow keys move.`, output);
    const [rows, columns] = [cells.length, cells[0].length];
    let at = null;
    const go = (row, column) => {
      at = [clamp(row, 0, rows - 1), clamp(column, 0, columns - 1)];
      output.value = describe(...at);
      mark.hidden = false;
      mark.style.cssText = `top: ${(100 * at[0]) / rows}%; height: ${100 / rows}%; left: ${(100 * at[1]) / columns}%; width: ${100 / columns}%`;
    };
    const step = (down, across) => () => (at ? go(at[0] + down, at[1] + across) : go(0, 0));
    picture.onpointermove = picture.onpointerdown = (event) => {
      const [x, y] = place(event, picture);
      go(Math.floor(y * rows), Math.floor(x * columns));
    };
    onKeys(picture, { ArrowUp: step(-1, 0), ArrowDown: step(1, 0), ArrowLeft: step(0, -1), ArrowRight: step(0, 1) });
    const areAllNamed = columns <= 16 && sum(columnNames.map((it) => it.length + 2)) <= 40;
    const names = (areAllNamed ? columnNames : [columnNames[0], columnNames.at(-1)]).map((it) => make("span", {}, it));
    return make("div", { class: "cells" }, make("div", { class: "caption" }, make("b", {}, label), ramp(scale)), output,
      make("div", { class: "plot" }, rowLabels(rowNames, height), picture),
      make("div", { class: classes({ ends: true, each: areAllNamed }), "aria-hidden": true }, ...names));
  }

  function threadViews({ columns, sums, functions, is_sampled }) {
    const time = is_sampled ? "CPU time" : "time";
    const names = { work: "Work", mpi: is_sampled ? "CPU time in MPI" : "Time in MPI", waiting: is_sampled ? "Spinning for threads" : "Waiting for threads" };
    const totals = columns.map((_, at) => sum(sums.map(([, values]) => values[at])));
    const bar = ([name, detail], at) => make("tr", {},
      make("th", { scope: "row" }, name, " ", make("small", {}, detail)),
      make("td", {}, make("div", { class: "stack", role: "img", "aria-label": sums.map(([kind, values]) => `${names[kind]} ${quantity(values[at], "s")}`).join(", ") },
        ...sums.map(([kind, values]) => make("i", { class: kind, title: `${names[kind]}: ${quantity(values[at], "s")}`, style: `width: ${(100 * values[at]) / highest(totals)}%` })))),
      make("td", {}, quantity(totals[at], "s")));
    const hasBars = columns.length <= MOST_BARS;
    const rows = [...(hasBars ? [] : sums.map(([kind, values]) => [names[kind], values])), ...functions.map(([name, values]) => [shortName(name), values])];
    const top = highest(rows.map(([, values]) => highest(values)));
    return [
      hasBars && make("table", { class: "threads", "aria-label": `The ${time} of each thread` }, make("tbody", {}, ...columns.map(bar))),
      hasBars && legend(sums.map(([kind]) => [kind, names[kind]])),
      rows.length > 0 && cellMap({
        label: `Own ${time} in each thread`, cells: rows.map(([, values]) => values.map((it) => it / top)), height: 24 * rows.length,
        rowNames: rows.map((it) => it[0]), columnNames: columns.map((it) => it[0]), scale: quantity(top, "s"),
        describe: (row, column) => `${columns[column].filter(Boolean).join(", ")}: ${quantity(rows[row][1][column], "s")}, ${rows[row][0]}`,
      }),
    ].filter(Boolean);
  }

  function peerMatrix([ranks, { ranks_per_cell, cells: flows }]) {
    const width = Math.max(1, ranks_per_cell);
    const last = Math.max(ranks - 1, highest(flows.map((it) => Math.max(it.from, it.to))));
    const count = Math.min(64, Math.floor(last / width) + 1);
    const grid = Array.from({ length: count }, () => Array(count).fill(null));
    flows.filter((it) => Math.max(it.from, it.to) < count * width).forEach((it) => (grid[Math.floor(it.from / width)][Math.floor(it.to / width)] = it));
    const top = highest(flows.map((it) => it.bytes));
    const numbers = grid.map((_, at) => (width > 1 ? `${at * width}-${Math.min((at + 1) * width - 1, last)}` : `${at}`));
    const name = (at) => `${width > 1 ? "ranks" : "rank"} ${numbers[at]}`;
    const height = Math.min(count * 48, 256);
    byId("peers").style.setProperty("--side", `${height}px`);
    return cellMap({
      label: "Bytes from each row's rank to each column's", cells: grid.map((row) => row.map((it) => it && it.bytes / (top || 1))), height,
      rowNames: numbers.map((_, at) => name(at)), columnNames: numbers, scale: quantity(top, "B"),
      describe(from, to) {
        const flow = grid[from][to];
        return `From ${name(from)} to ${name(to)}: ${flow ? `${quantity(flow.bytes, "B")} in ${counted(flow.messages, "message")}` : "nothing"}`;
      },
    });
  }

  document.querySelectorAll("div.roster").forEach((element, at) => element.append(...rosterTable(data.rosters[at])));
  if (data.threads) byId("threads").append(...threadViews(data.threads));
  if (data.peers) byId("peers").append(peerMatrix(data.peers));
}

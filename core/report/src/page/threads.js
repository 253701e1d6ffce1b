"use strict";
// A strip for each heavy function, with a cell for each thread.
((threads, section) => {
  if (!threads) return;
  const { columns, rows } = threads;
  const top = Math.max(...rows.map((row) => Math.max(...row[2])));
  const shown = (seconds) => quantity(seconds, "s");
  const named = columns.length <= 4 ? columns : [columns[0], columns.at(-1)];
  const justify = named === columns ? "space-around" : "space-between";
  section.append(
    make("p", {}, make("small", {}, "Own time in each thread: "), ramp(shown(top))),
    make("div", { className: "caption", style: `justify-content: ${justify}; flex-wrap: nowrap` }, ...named.map((it) => make("small", {}, it))));
  rows.forEach(([name, isSum, values]) => {
    const range = `${shown(Math.min(...values))} to ${shown(Math.max(...values))}`;
    const output = make("output", {}, range);
    const picture = make("div", { className: "frame" }, heatMap([values.map((it) => it / top)], 14));
    picture.onpointermove = picture.onpointerdown = (event) => {
      const column = Math.floor(place(event, picture)[0] * columns.length);
      output.value = `${columns[column]}: ${shown(values[column])}`;
    };
    picture.onpointerleave = (event) => event.pointerType === "touch" || (output.value = range);
    const title = isSum ? make("b", {}, name) : make("span", { className: "name" }, name);
    section.append(make("div", { className: "strip" }, make("div", { className: "caption" }, title, output), picture));
  });
})(data.calls?.threads, document.getElementById("threads"));

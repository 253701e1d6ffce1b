"use strict";
// The charts share one view of time, which runs from 0 to 1 over the whole run.
(({ seconds, bins, charts, lanes }, section) => {
  if (!section) return;
  let view = [0, 1];
  let dragStart = null;
  const redraws = [];
  const readouts = [];
  const timeAt = (x) => view[0] + x * (view[1] - view[0]);
  const xOf = (time) => (time - view[0]) / (view[1] - view[0]);

  function clock(time) {
    if (seconds < 300) return `${+time.toFixed(3)} s`;
    const [whole, two] = [Math.round(time), (part) => String(Math.floor(part) % 60).padStart(2, "0")];
    return `${Math.floor(whole / 3600)}:${two(whole / 60)}:${two(whole)}`;
  }

  function ticks() {
    const [from, to] = view.map((time) => time * seconds);
    const least = (to - from) / Math.max(3, Math.min(9, section.clientWidth / 90));
    const decimal = [0.001, 0.01, 0.1, 1].flatMap((power) => [power, 2 * power, 5 * power]);
    const steps = [...decimal.filter((it) => seconds < 300 || it >= 1), 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400, 21600, 43200];
    const step = steps.find((it) => it >= least) ?? 86400 * Math.ceil(least / 86400);
    const all = [];
    for (let count = Math.ceil(from / step); count * step < to; count++) all.push(count * step);
    return all;
  }

  function show(from, to) {
    const width = Math.min(1, Math.max(to - from, 8 / bins));
    const start = Math.min(Math.max((from + to - width) / 2, 0), 1 - width);
    view = [start, start + width];
    const marks = ticks();
    redraws.forEach((redraw) => redraw(marks));
  }

  function point(x) {
    const from = Math.min(x, dragStart ?? x);
    section.style.setProperty("--from", x === null ? "-9px" : `${100 * from}%`);
    section.style.setProperty("--width", `${100 * Math.abs(x - (dragStart ?? x))}%`);
    readouts.forEach((readout) => readout(x === null ? null : timeAt(x)));
  }

  function frame(...content) {
    const element = make("div", { className: "frame timed" }, ...content);
    const x = (event) => place(event, element)[0];
    element.onpointerdown = (event) => {
      point((dragStart = x(event)));
      if (event.isTrusted) element.setPointerCapture(event.pointerId);
    };
    element.onpointermove = (event) => point(x(event));
    element.onpointerup = (event) => {
      const ends = [dragStart ?? x(event), x(event)].sort((a, b) => a - b);
      dragStart = null;
      if (ends[1] - ends[0] > 0.01) show(...ends.map(timeAt));
      point(x(event));
    };
    element.onpointercancel = element.onpointerleave = (event) => {
      dragStart = null;
      if (event.pointerType !== "touch" || event.type === "pointercancel") point(null);
    };
    element.ondblclick = () => show(0, 1);
    return element;
  }

  function figure(chart, remark, output, picture) {
    const caption = make("div", { className: "caption" }, make("b", {}, chart.title), ...remark, output);
    const className = chart.whose.includes("whole") ? "chart shared" : "chart";
    return make("div", { className }, caption, picture);
  }

  // The path of the mean, and that of the band between the lowest and the highest value.
  function outline({ at, mean, low, high }, steps, y) {
    let [line, band, back] = ["", "", ""];
    const x = (bin) => (1000 * Math.min(Math.max(xOf(bin / bins), -0.01), 1.01)).toFixed(2);
    for (const step of steps) {
      const [left, right] = [x(at[step]), x(at[step + 1] ?? bins)];
      if (mean[step] === null) {
        [band, back] = [band + back, ""];
        continue;
      }
      const move = back ? "L" : "M";
      line += `${move}${left} ${y(mean[step])}H${right}`;
      band += `${move}${left} ${y(high[step])}H${right}`;
      back = `L${right} ${y(low[step])}H${left}${back}`;
    }
    return [line, band + back];
  }

  function lineChart(chart) {
    const { at, mean, low, high } = chart;
    const shown = (value) => quantity(value * chart.factor, chart.unit);
    const shape = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
    const [svg, grid, band, line] = ["svg", "path", "path", "path"].map(shape);
    svg.setAttribute("viewBox", "0 0 1000 100");
    svg.setAttribute("preserveAspectRatio", "none");
    Object.entries({ grid, band, mean: line }).forEach(([name, path]) => path.classList.add(name));
    svg.append(grid, band, line);
    const output = make("output");
    let range = "";
    redraws.push((marks) => {
      const steps = [...at.keys()].filter((it) => at[it] < view[1] * bins && (at[it + 1] ?? bins) > view[0] * bins);
      const measured = steps.filter((it) => mean[it] !== null);
      const peak = Math.max(...measured.map((it) => high[it]));
      const [bottom, top] = [Math.min(0, ...measured.map((it) => low[it])), Math.max(0, peak)];
      const paths = outline(chart, steps, (value) => (97 - (89 * (value - bottom)) / (top - bottom || 1)).toFixed(1));
      line.setAttribute("d", paths[0]);
      band.setAttribute("d", paths[1]);
      grid.setAttribute("d", marks.map((time) => `M${1000 * xOf(time / seconds)} 0V100`).join(""));
      output.value = range = measured.length ? `${bottom && shown(bottom)} to ${shown(top)}` : "not measured";
    });
    readouts.push((time) => {
      if (time === null) return (output.value = range);
      const step = at.findLastIndex((bin) => bin <= time * bins);
      const spread = low[step] === high[step] ? "" : ` (${shown(low[step])} to ${shown(high[step])})`;
      output.value = `${clock(time * seconds)}: ${mean[step] === null ? "not measured" : shown(mean[step]) + spread}`;
    });
    return figure(chart, [make("small", {}, chart.whose)], output, frame(svg));
  }

  // The reverse of shades.rs.
  function shade(character) {
    const code = ({ "|": "<", "}": "\\" }[character] ?? character).charCodeAt(0);
    return character === " " ? null : (code - 35) / 88;
  }

  function laneMap(chart) {
    const rows = chart.lanes.rows.map((row) => [...row].map(shade));
    const shown = (share) => quantity(share * chart.lanes.top * chart.factor, chart.unit);
    const laneHeight = Math.max(1, Math.min(18, Math.floor(200 / rows.length)));
    const canvas = heatMap(rows, laneHeight * rows.length);
    const named = laneHeight >= 12 ? [...lanes.keys()] : [0, lanes.length - 1];
    const label = (lane) => make("small", { style: `top: min(${lane * laneHeight + 2}px, 100% - 14px)` }, lanes[lane]);
    const [picture, output] = [frame(canvas, ...named.map(label)), make("output")];
    redraws.push(() => {
      canvas.style.left = `${100 * xOf(0)}%`;
      canvas.style.width = `${100 * (xOf(1) - xOf(0))}%`;
    });
    picture.addEventListener("pointermove", (event) => {
      const [x, y] = place(event, picture);
      const lane = Math.floor(y * rows.length);
      const value = rows[lane][Math.floor(timeAt(x) * rows[lane].length)];
      output.value = `${lanes[lane]}: ${value === null ? "not measured" : `about ${shown(value)}`}`;
    });
    picture.addEventListener("pointerleave", () => (output.value = ""));
    return figure(chart, [make("small", {}, chart.whose), ramp(shown(1))], output, picture);
  }

  function axis() {
    const element = make("div", { className: "axis" });
    const label = (time) => make("span", { style: `left: ${100 * xOf(time / seconds)}%` }, clock(time));
    redraws.push((marks) => element.replaceChildren(...marks.filter((it) => xOf(it / seconds) < 0.93).map(label)));
    return element;
  }

  // Moves each end of the view by a share of its width.
  function button(text, title, left, right) {
    return make("button", { title, ariaLabel: title, onclick: () => show(timeAt(left), timeAt(1 + right)) }, text);
  }

  const span = make("small", { id: "span" });
  redraws.push(() => (span.textContent = view.map((time) => clock(time * seconds)).join(" to ")));
  section.append(make("div", { className: "tools" },
    button("+", "Zoom in", 0.25, -0.25), button("−", "Zoom out", -0.5, 0.5),
    button("←", "Earlier", -0.5, -0.5), button("→", "Later", 0.5, 0.5),
    make("button", { onclick: () => show(0, 1) }, "All"), span,
    make("small", { className: "hint" }, "Drag to zoom. A line is the mean, and its band spans all samples.")));

  const group = (summary, parts) =>
    parts.length ? [make("details", {}, make("summary", {}, `${summary} (${parts.length})`), ...parts, axis())] : [];
  const mapped = charts.filter((it) => it.lanes).map(laneMap);
  const first = [...charts.filter((it) => !it.minor).map(lineChart), ...mapped.slice(0, 1)];
  // One axis serves as many charts as fit on a screen.
  const withAxis = (part, at) => ((first.length - at) % 6 === 1 && at > 0 ? [part, axis()] : [part]);
  section.append(
    ...(first.length > 1 ? first.flatMap(withAxis) : [...first, axis()]),
    ...group("More heat maps", mapped.slice(1)),
    ...group("More series", charts.filter((it) => it.minor).map(lineChart)));
  show(0, 1);
  addEventListener("resize", () => show(...view));
})(data.timeline, document.getElementById("timeline"));

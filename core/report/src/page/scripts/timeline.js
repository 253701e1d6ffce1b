"use strict";
// The charts over time: what each rank does, the job's own series, and those of whole nodes.
if (clock) {
  const { seconds, bins, charts, lanes } = data.timeline;
  const xOfBin = (bin) => clock.xOf((bin * seconds) / bins);
  const laneHeight = (count) => clamp(Math.floor(240 / count), 1, 22);

  function figure(title, remarks, output, labels, picture, more = "") {
    const caption = make("div", { class: "caption" }, make("b", {}, title), ...remarks, output);
    return make("div", { class: `chart ${more}` }, caption, make("div", { class: "plot" }, labels, picture));
  }

  // The path of the mean, and that of the band between the lowest and the highest value.
  function outline({ at, mean, low, high }, steps, y) {
    let [line, band, back] = ["", "", ""];
    const x = (bin) => (1000 * clamp(xOfBin(bin), -0.01, 1.01)).toFixed(2);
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

  // The next round value that is at least as far from 0.
  function rounded(value, unit) {
    if (!value) return 0;
    const scale = unit.startsWith("B") ? 1024 ** Math.max(0, Math.floor(Math.log2(Math.abs(value)) / 10)) : 1;
    const power = Math.sign(value) * scale * 10 ** Math.floor(Math.log10(Math.abs(value) / scale));
    return power * [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((it) => it * 1.03 >= value / power);
  }

  function lineChart(chart) {
    const { at, mean, low, high, factor, unit } = chart;
    const [peak, caveat] = chart.peak ?? [];
    const shown = (value) => quantity(value * factor, unit);
    const shape = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
    const [svg, grid, band, line, limit] = ["svg", "path", "path", "path", "path"].map(shape);
    svg.setAttribute("viewBox", "0 0 1000 100");
    svg.setAttribute("preserveAspectRatio", "none");
    Object.entries({ grid, band, mean: line, peak: limit }).forEach(([name, path]) => path.classList.add(name));
    svg.append(grid, band, line, limit);
    const [output, labels] = [make("output"), make("div", { class: "labels" })];
    let range = "";
    clock.onRedraw((marks) => {
      const steps = [...at.keys()].filter((it) => xOfBin(at[it]) < 1 && xOfBin(at[it + 1] ?? bins) > 0);
      const measured = steps.filter((it) => mean[it] !== null);
      const [least, most] = [Math.min(...measured.map((it) => low[it])), Math.max(...measured.map((it) => high[it]))];
      const [bottom, top] = [Math.min(0, least * factor), Math.max(0, most * factor, peak ?? 0)].map((it) => rounded(it, unit) / factor);
      const y = (value) => (96 - (88 * (value - bottom)) / (top - bottom || 1)).toFixed(1);
      const [paths, levels] = [outline(chart, steps, y), [...new Set([bottom, (bottom + top) / 2, top])]];
      line.setAttribute("d", paths[0]);
      band.setAttribute("d", paths[1]);
      limit.setAttribute("d", peak ? `M0 ${y(peak / factor)}H1000` : "");
      grid.setAttribute("d", [...marks.map((time) => `M${1000 * clock.xOf(time)} 0V100`), ...levels.map((it) => `M0 ${y(it)}H1000`)].join(""));
      labels.replaceChildren(...levels.map((it) => make("span", { style: `top: ${y(it)}%` }, it ? shown(it) : "0")));
      range = measured.length ? `up to ${shown(most)}` : "not measured";
    });
    const describe = (time) => {
      if (time === null) return range;
      const step = at.findLastIndex((bin) => bin * seconds <= time * bins);
      if (mean[step] === null || time > seconds) return "not measured";
      return shown(mean[step]) + (low[step] === high[step] ? "" : ` (${shown(low[step])} to ${shown(high[step])})`);
    };
    const whose = make("small", {}, chart.whose + (chart.held ? ", as last sampled" : ""));
    const picture = clock.frame({ label: `${chart.title} of ${chart.whose}`, output, describe }, svg);
    const element = figure(chart.title, [whose], output, labels, picture, classes({ shared: chart.shared }));
    const why = "The samples miss what comes and goes between them; a shorter --interval sees more.";
    if (peak) element.append(make("p", { class: "quiet" }, `The dashed line is the peak of ${quantity(peak, unit)}${caveat && ` (${caveat})`}. ${why}`));
    return element;
  }

  // The reverse of shades.rs.
  function shade(character) {
    const code = ({ "|": "<", "}": "\\" }[character] ?? character).charCodeAt(0);
    return character === " " ? null : (code - 35) / 88;
  }

  function laneMap(chart) {
    const [names, rows] = [chart.shared ? lanes.nodes : lanes.tasks, chart.lanes.rows.map((row) => [...row].map(shade))];
    const shown = (share) => quantity(share * chart.lanes.top * chart.factor, chart.unit);
    const [height, output] = [laneHeight(rows.length) * rows.length, make("output")];
    const canvas = heatMap(rows, height);
    clock.onRedraw(() => Object.assign(canvas.style, { left: `${100 * xOfBin(0)}%`, width: `${100 * (xOfBin(bins) - xOfBin(0))}%` }));
    const describe = (time, lane) => {
      if (time === null) return "";
      const value = rows[lane][Math.floor((time / seconds) * rows[lane].length)] ?? null;
      return `${names[lane]}, ${value === null ? "not measured" : `about ${shown(value)}`}`;
    };
    const picture = clock.frame({ label: `${chart.title} of ${chart.whose}, as a heat map`, output, describe, lanes: rows.length }, canvas);
    return figure(chart.title, [make("small", {}, chart.whose), ramp(shown(1))], output, rowLabels(names, height), picture, "map");
  }

  // Each lane's height is divided among the kinds of time.
  function courses({ kinds, lanes }) {
    const each = clamp(Math.floor(240 / lanes.length), 2, lanes.length === 1 ? 64 : 36);
    const [height, output] = [each * lanes.length, make("output")];
    const canvas = make("canvas", { style: `height: ${height}px` });
    clock.onRedraw(() => {
      Object.assign(canvas, { width: Math.round(canvas.clientWidth * devicePixelRatio) || 1000, height: height * 2 });
      const [pen, style] = [canvas.getContext("2d"), getComputedStyle(canvas)];
      const colours = kinds.map(([name]) => style.getPropertyValue(`--${name}`));
      const x = (time) => Math.round(clamp(clock.xOf(time), 0, 1) * canvas.width);
      lanes.forEach(([, phases], lane) => phases.forEach(([end, parts], at) => {
        const [left, room] = [x(phases[at - 1]?.[0] ?? 0), 2 * each - (each > 8 ? 4 : 0)];
        let bottom = 2 * each * lane + room;
        for (const [kind, percent] of parts) {
          const part = (room * percent) / sum(parts.map((it) => it[1]));
          pen.fillStyle = colours[kind];
          pen.fillRect(left, (bottom -= part), x(end) - left, part);
        }
      }));
    });
    const describe = (time, lane) => {
      if (time === null) return "";
      const parts = lanes[lane][1].find(([end]) => end > time)?.[1];
      const heaviest = parts && [...parts].sort((a, b) => b[1] - a[1]).slice(0, 3).map(([kind, percent]) => `${kinds[kind][1]} ${percent}%`);
      return [lanes[lane][0], ...(heaviest ?? ["ended"])].join(", ");
    };
    const title = lanes.length === 1 ? "What the program does" : "What each rank does";
    const used = new Set(lanes.flatMap(([, phases]) => phases.flatMap(([, parts]) => parts.filter((it) => it[1] >= 3).map((it) => it[0]))));
    const picture = clock.frame({ label: title, output, describe, lanes: lanes.length }, canvas);
    const element = figure(title, [], output, rowLabels(lanes.length > 1 ? lanes.map((it) => it[0]) : [], height), picture, "map courses");
    element.append(clock.axis(), legend(kinds.filter((_, at) => used.has(at))));
    return element;
  }

  // One axis serves as many charts as fit on a screen.
  const withAxes = (parts) => parts.flatMap((part, at) => ((parts.length - at) % 5 === 1 ? [part, clock.axis()] : [part]));

  // What is closed is drawn when it is first opened.
  function closed(title, list, draw) {
    const element = make("details", {}, make("summary", {}, `${title} (${list.length})`));
    element.addEventListener("toggle", () => {
      element.append(...withAxes(list.map(draw)));
      clock.redraw();
    }, { once: true });
    return list.length > 0 && element;
  }

  function group(id, heading, own) {
    const [maps, main] = [own.filter((it) => it.lanes), own.filter((it) => !it.minor)];
    return own.length > 0 && make("div", { id }, heading && make("h3", {}, heading),
      ...withAxes([...main.map(lineChart), ...maps.slice(0, 1).map(laneMap)]),
      closed("More heat maps", maps.slice(1), laneMap), closed("More series", own.filter((it) => it.minor), lineChart));
  }

  byId("charts").append(...[
    data.courses && courses(data.courses),
    group("own-charts", null, charts.filter((it) => !it.shared)),
    group("shared-charts", "Whole nodes and devices, with any other work there", charts.filter((it) => it.shared)),
    make("p", { class: "quiet hint" }, "Point at a chart, tap it or use the arrow keys to read it. Drag to zoom. A line is the mean, and its band spans all samples."),
  ].filter(Boolean));
  clock.redraw();
}

"use strict";
// The view of time that all charts share, with its zoom, its cursor and its axis.
const clock = byId("charts") && ((section) => {
  const ends = data.courses?.lanes.map(([, phases]) => phases.at(-1)?.[0] ?? 0) ?? [];
  const seconds = highest([data.timeline.seconds, ...ends]);
  const [redraws, readouts] = [[], []];
  let [view, cursor, dragStart] = [[0, seconds], null, null];
  const timeAt = (x) => view[0] + x * (view[1] - view[0]);
  const xOf = (time) => (time - view[0]) / (view[1] - view[0]);

  function text(time) {
    if (seconds < 300) return `${+time.toFixed(view[1] - view[0] < 2 ? 3 : 2)} s`;
    const [whole, two] = [Math.round(time), (part) => String(Math.floor(part) % 60).padStart(2, "0")];
    return `${Math.floor(whole / 3600)}:${two(whole / 60)}:${two(whole)}`;
  }

  function ticks([from, to]) {
    const least = (to - from) / clamp(section.clientWidth / 110, 3, 9);
    const decimal = [0.001, 0.01, 0.1, 1].flatMap((power) => [power, 2 * power, 5 * power]);
    const steps = [...decimal.filter((it) => seconds < 300 || it >= 1), 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400, 21600, 43200];
    const step = steps.find((it) => it >= least) ?? 86400 * Math.ceil(least / 86400);
    const all = [];
    for (let count = Math.ceil(from / step); count * step < to; count++) all.push(count * step);
    return all;
  }

  function show(from, to) {
    const width = clamp(to - from, (8 * seconds) / (data.timeline.bins || 400), seconds);
    const start = clamp((from + to - width) / 2, 0, seconds - width);
    view = [start, start + width];
    const marks = ticks(view);
    redraws.forEach((redraw) => redraw(marks));
    point(cursor);
  }

  function point(x) {
    cursor = x;
    section.style.setProperty("--from", x === null ? "-9px" : `${100 * Math.min(x, dragStart ?? x)}%`);
    section.style.setProperty("--width", `${100 * Math.abs(x - (dragStart ?? x))}%`);
    readouts.forEach((readout) => readout(x === null ? null : timeAt(x)));
  }

  // The time under the cursor stays where it is.
  function zoom(factor) {
    const x = cursor ?? 0.5;
    show(timeAt(x - factor * x), timeAt(x + factor * (1 - x)));
  }

  // `describe` gives the words for a time and a lane, and for no time those of the whole view.
  function frame({ label, output, describe, lanes = 1 }, ...content) {
    const keys = `The arrow keys move, + and - zoom, and Escape resets.`;
    const element = focusable(make("div", { class: "frame timed" }, ...content), `${label}. ${keys}`, output);
    let lane = 0;
    const follow = (event) => {
      const [x, y] = place(event, element);
      lane = Math.floor(y * lanes);
      point(x);
    };
    const step = (across, down) => () => {
      lane = clamp(lane + down, 0, lanes - 1);
      if (cursor + across < 0 || cursor + across >= 1) show(timeAt(across), timeAt(1 + across));
      point(cursor === null ? 0.01 : clamp(cursor + across, 0, 0.99999));
    };
    element.onpointerdown = (event) => {
      // A finger reads values as it moves, and the buttons zoom.
      dragStart = event.pointerType === "touch" ? null : place(event, element)[0];
      element.setPointerCapture(event.pointerId);
      follow(event);
    };
    element.onpointermove = follow;
    element.onpointerup = (event) => {
      const x = place(event, element)[0];
      const ends = [dragStart ?? x, x].sort((a, b) => a - b);
      dragStart = null;
      if (ends[1] - ends[0] > 0.01) show(...ends.map(timeAt));
      follow(event);
    };
    element.onpointercancel = element.onpointerleave = (event) => {
      dragStart = null;
      if (event.pointerType !== "touch" || event.type === "pointercancel") point(null);
    };
    element.ondblclick = () => show(0, seconds);
    onKeys(element, {
      ArrowLeft: step(-0.02, 0), ArrowRight: step(0.02, 0), ...(lanes > 1 && { ArrowUp: step(0, -1), ArrowDown: step(0, 1) }),
      "+": () => zoom(0.5), "=": () => zoom(0.5), "-": () => zoom(2),
      Escape() {
        cursor = null;
        show(0, seconds);
      },
    });
    readouts.push((time) => (output.value = time === null ? describe(null) : `${text(time)}: ${describe(time, lane)}`));
    return element;
  }

  function axis() {
    const element = make("div", { class: "axis", "aria-hidden": true });
    const label = (time) => make("span", { style: `left: ${100 * xOf(time)}%` }, text(time));
    redraws.push((marks) => element.replaceChildren(...marks.filter((it) => (1 - xOf(it)) * (section.clientWidth - 100) > 40).map(label)));
    return element;
  }

  const button = (sign, title, onclick) => make("button", { title, "aria-label": title, onclick }, sign);
  const shift = (x) => () => show(timeAt(x), timeAt(1 + x));
  const span = make("small", { id: "span" });
  redraws.push(() => (span.textContent = view.map(text).join(" to ")));
  document.querySelector("#time .head").append(make("div", { class: "tools" },
    span, button("+", "Zoom in", () => zoom(0.5)), button("−", "Zoom out", () => zoom(2)), button("←", "Earlier", shift(-0.5)), button("→", "Later", shift(0.5)),
    make("button", { onclick: () => show(0, seconds) }, "All")));
  const redraw = () => show(...view);
  addEventListener("resize", redraw);
  return { xOf, frame, axis, redraw, onRedraw: (it) => redraws.push(it) };
})(byId("charts"));

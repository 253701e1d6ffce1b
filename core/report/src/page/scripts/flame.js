"use strict";
// The flame graph. Callers are above their callees, and width is cost.
if (code) {
  const ACTIVITIES = [["work", "Program"], ["mpi", "MPI"], ["setup", "Start and end of MPI"], ["waiting", "Waiting for threads"]];
  const [MOST_LEVELS, MOST_CALLERS] = [28, 8];
  const HINT = "Click a box, or use the arrow keys and Enter, to zoom and to see its source.";
  const root = code.top.children.length === 1 ? code.top.children[0] : code.top;
  const output = make("output", { class: "pointed" }, HINT);
  const flame = focusable(make("div", { class: "flame" }), "Flame graph. The arrow keys move, Enter zooms, and Escape resets.", output);
  const reset = make("button", { onclick: () => zoom(root) }, "Reset zoom");
  const callees = (path) => path.children.filter((it) => code.total(it)).sort((a, b) => code.total(b) - code.total(a));
  const describe = (path) => `${path.function.short}: ${code.amount(code.total(path))} (${code.percent(code.total(path))})`;
  let [focus, cursor, boxes] = [root, root, new Map()];

  function mark() {
    for (const [path, box] of boxes) {
      box.classList.toggle("chosen", path.function === code.chosen.function);
      box.classList.toggle("found", code.isFound(path.function));
      box.classList.toggle("cursor", path === cursor);
    }
  }

  function draw() {
    const [all, pixels] = [[], flame.clientWidth];
    let levels = 0;
    const add = (level, left, width, properties, text) => {
      levels = Math.max(levels, level + 1);
      const style = `top: calc(${level} * var(--level)); left: ${left}%; width: ${width}%`;
      all.push(make("div", { style, ...properties }, width * pixels > 2400 && text));
      return all.at(-1);
    };
    const addPath = (path, level, left, width, more = "") => boxes.set(path, add(level, left, width, {
      class: `${path.activity} ${more}`, title: describe(path), onclick: () => enter(path), onpointerenter: () => (output.value = describe(path)),
    }, path.function.short));
    // A box of under 2.5 pixels would only make the graph taller.
    const isWide = (path) => (pixels * code.total(path)) / code.total(focus) >= 2.5;
    const descend = (path, level, left) => {
      const width = (100 * code.total(path)) / code.total(focus);
      addPath(path, level, left, width);
      const shown = callees(path).filter(isWide);
      if (level >= MOST_LEVELS && shown.length) {
        return add(level + 1, left, width, { class: "more", title: "Deeper calls", onclick: () => zoom(path) }, "⋯ deeper calls");
      }
      for (const child of shown) {
        descend(child, level + 1, left);
        left += (100 * code.total(child)) / code.total(focus);
      }
    };
    boxes = new Map();
    const callers = [...(root === code.top ? [root] : []), ...code.stack(focus)].slice(0, -1);
    const hidden = callers.length > MOST_CALLERS ? callers.splice(2, callers.length - MOST_CALLERS + 1, null) : [];
    callers.forEach((path, level) => (path ? addPath(path, level, 0, 100, "caller")
      : add(level, 0, 100, { class: "more", onclick: () => zoom(hidden.at(-1)) }, `⋯ ${hidden.length} more callers`)));
    if (code.total(focus)) descend(focus, callers.length, 0);
    flame.replaceChildren(...all);
    flame.style.height = `calc(${levels} * var(--level))`;
    reset.setAttribute("aria-disabled", focus === root);
    mark();
  }

  function zoom(path) {
    cursor = focus = path;
    draw();
  }

  function enter(path) {
    zoom(path);
    output.value = describe(path);
    if (path !== code.top) code.choose(path.function, { path, from: "flame" });
  }

  function move(path) {
    if (!path || (path === code.top && root !== path)) return;
    if (!boxes.has(path)) zoom(path);
    output.value = describe((cursor = path));
    mark();
  }

  const sideways = (step) => () => cursor.parent && move(callees(cursor.parent)[callees(cursor.parent).indexOf(cursor) + step]);
  onKeys(flame, {
    ArrowUp: () => move(cursor.parent), ArrowDown: () => move(callees(cursor)[0]), ArrowLeft: sideways(-1), ArrowRight: sideways(1),
    Enter: () => enter(cursor), Escape: () => zoom(root),
  });
  flame.onpointerleave = (event) => event.pointerType === "touch" || (output.value = HINT);
  const used = ACTIVITIES.filter(([activity]) => code.paths.some((it) => it.activity === activity));
  byId("flame").append(make("div", { class: "tools" }, reset, used.length > 1 && legend(used)), output, flame);
  code.follow((change) => {
    const isOutside = change === "choice" && focus !== root && code.chosen.path && !boxes.has(code.chosen.path);
    if (change === "metric" || isOutside) zoom(root);
    else mark();
  });
  addEventListener("resize", draw);
  draw();
}

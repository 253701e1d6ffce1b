"use strict";
// The flame graph and the call tree. Times are added up over all threads.
((calls, section) => {
  if (!calls) return;
  const ACTIVITIES = { work: "Program", mpi: "MPI", setup: "Start and end of MPI", waiting: "Waiting for threads" };
  const [LEVEL_HEIGHT, MOST_LEVELS] = [22, 32];
  const top = { name: "all", activity: "work", total: 0, children: [], open: true };
  const paths = [];
  for (const [caller, name, activity, total, own, visits] of calls.tree.paths) {
    const parent = paths[caller] ?? top;
    paths.push({ ...calls.tree.functions[name], activity, total, own, visits, parent, children: [] });
    parent.children.push(paths.at(-1));
    if (parent === top) top.total += total;
  }
  const share = (seconds) => (100 * seconds) / (top.total || 1);
  const percent = (seconds) => `${share(seconds).toFixed(1)}%`;
  const describe = (path) => `${path.name}: ${quantity(path.total, "s")} (${percent(path.total)})`;

  const flame = make("div", { className: "flame" });
  const pointed = make("p", { className: "pointed quiet" });
  const HINT = "Callers are above their callees, and width is time. Click to zoom.";
  flame.onpointerleave = () => (pointed.textContent = HINT);

  function drawFlame(focus) {
    const boxes = [];
    let levels = 0;
    const add = (path, level, left, width) => {
      levels = Math.max(levels, level + 1);
      boxes.push(make("div", {
        className: path.activity,
        style: `top: ${level * LEVEL_HEIGHT}px; left: ${left}%; width: ${width}%`,
        title: describe(path),
        onclick: () => drawFlame(path),
        onpointerenter: () => (pointed.textContent = describe(path)),
      }, width > 2 ? path.name : ""));
    };
    // A box of under 2.5 pixels would only make the graph taller.
    const descend = (path, level, left) => {
      const width = (100 * path.total) / focus.total;
      if (!(width * section.clientWidth >= 250) || level >= MOST_LEVELS) return;
      add(path, level, left, width);
      for (const child of [...path.children].sort((a, b) => b.total - a.total)) {
        descend(child, level + 1, left);
        left += (100 * child.total) / focus.total;
      }
    };
    const callers = [];
    for (let path = focus; path !== root; path = path.parent) callers.unshift(path.parent);
    // Of a long chain, the root and the nearest callers.
    callers.splice(1, callers.length - 4);
    callers.forEach((path, level) => add(path, level, 0, 100));
    descend(focus, callers.length, 0);
    flame.replaceChildren(...boxes);
    flame.style.height = `${levels * LEVEL_HEIGHT}px`;
  }

  const time = (text) => (path) => (path.throttled && !path.total ? "" : text(path));
  const visits = (path) => (path.visits === null ? "" : (path.throttled ? "≥ " : "") + number(path.visits));
  const columns = [
    ["Call path", "name"],
    ["Total", "total", time((path) => quantity(path.total, "s"))],
    ["Share", "total", time((path) => percent(path.total))],
    ["Own", "own", time((path) => quantity(path.own, "s"))],
    ["Visits", "visits", visits],
  ].filter(([, key]) => paths.some((path) => path[key] !== null));
  const table = make("table", { className: "numbers tree" });
  let [sorted, direction] = [columns[2], -1];

  function heading(column) {
    const onclick = () => {
      direction = column === sorted ? -direction : column[1] === "name" ? 1 : -1;
      sorted = column;
      drawTree();
    };
    const cell = make("th", {}, make("button", { onclick }, column[0]));
    if (column === sorted) cell.setAttribute("aria-sort", direction < 0 ? "descending" : "ascending");
    return cell;
  }

  function row(path, depth) {
    const onclick = () => {
      path.open = !path.open;
      drawTree();
    };
    const toggle = path.children.length
      ? make("button", { onclick, ariaExpanded: path.open, ariaLabel: "Callees" }, path.open ? "▾" : "▸")
      : make("i");
    const name = make("td", { style: `padding-left: calc(18px + min(${depth * 0.9}em, ${depth * 2}vw, 30vw))` },
      toggle, make("span", { className: "name" }, path.name), path.throttled ? make("small", {}, " throttled") : "");
    const cells = columns.slice(1).map((column) => make("td", {}, column[2](path)));
    Object.assign(cells[1], { className: "share", style: `--share: ${share(path.total)}%` });
    return make("tr", {}, name, ...cells);
  }

  function drawTree() {
    const key = sorted[1];
    const order = (a, b) => direction * (key === "name" ? a.name.localeCompare(b.name) : a[key] - b[key]);
    const rows = [make("tr", {}, ...columns.map(heading))];
    const waiting = [[top, -1]];
    while (waiting.length) {
      const [path, depth] = waiting.pop();
      if (path !== top) rows.push(row(path, depth));
      if (path.open) waiting.push(...[...path.children].sort(order).reverse().map((it) => [it, depth + 1]));
    }
    table.replaceChildren(...rows);
  }

  // The heaviest paths start open, as far as they fit on about a screen.
  let room = 28 - top.children.length;
  paths.forEach((path) => (path.open = false));
  for (const path of [...paths].sort((a, b) => b.total - a.total)) {
    // Many light callees of main must not hide the way to the hot spot.
    const fits = room > (share(path.total) >= 25 ? -40 : 0);
    path.open = path.parent.open && fits && path.children.some((it) => share(it.total) >= 1 || it.throttled);
    if (path.open) room -= path.children.length;
  }
  const root = top.children.length === 1 ? top.children[0] : top;
  const used = Object.keys(ACTIVITIES).filter((activity) => paths.some((it) => it.activity === activity));
  const key = (activity) => make("small", {}, make("i", { className: `key ${activity}` }), ACTIVITIES[activity]);
  section.append(
    make("div", { className: "tools", style: "gap: 0 14px" }, ...(used.length > 1 ? used.map(key) : [])),
    flame, pointed, make("div", { className: "scroll" }, table));
  pointed.textContent = HINT;
  drawFlame(root);
  drawTree();
})(data.calls, document.getElementById("calls"));

"use strict";
// The call tree. Its numbers come first, so that it can indent to any depth.
if (code) {
  const [MOST_CALLEES, MOST_FOUND, INDENT] = [60, 40, 14];
  const columns = [
    { title: "Total", value: (it) => code.total(it) },
    { title: "Own", value: (it) => code.own(it), class: "minor" },
    code.paths.some((it) => it.visits) && { title: "Calls", value: (it) => it.visits ?? 0 },
    { title: "Call path", value: (it) => it.function.name, isRising: true, class: "name" },
  ].filter(Boolean);
  const [head, compare] = sortingHead(columns, columns[0], draw);
  const body = make("tbody");
  const box = make("div", { class: "box" }, make("table", { class: "list tree", "aria-label": "Call tree" }, head, body));
  const setRows = rovingRows(body);
  // The paths whose callees are shown, those that show all of very many, and those that must be seen.
  let [open, whole, wanted] = [new Set(), new Set(), new Set()];
  const callees = (path) => path.children.filter((it) => code.total(it) || it.visits || wanted.has(it));
  const nameCell = (depth, ...content) => make("td", { class: "name", style: `padding-left: ${INDENT * depth}px` }, ...content);

  function row(path) {
    const { function: it, id } = path;
    const toggle = (isOpen) => {
      open[isOpen ? "add" : "delete"](path);
      draw();
    };
    const opener = callees(path).length
      ? make("button", { class: "toggle", "data-key": `toggle ${id}`, "aria-expanded": open.has(path), "aria-label": `Callees of ${it.short}`, onclick: () => toggle(!open.has(path)) })
      : make("i", { class: "toggle" });
    const name = make("button", { "data-key": id, title: it.name, onclick: () => code.choose(it, { path, from: "tree" }) },
      make("span", { class: "name" }, it.short), make("small", {}, [code.location(it), ...it.tags].join(" · ")));
    const [total, isThrottled] = [code.total(path), it.tags.includes("throttled")];
    const known = (text) => (isThrottled && !total ? "" : text);
    const element = make("tr", { class: classes({ chosen: path === code.chosen.path, found: code.isFound(it) }) },
      barCell(known(code.percent(total)), code.share(total)),
      make("td", { class: "minor" }, known(code.amount(code.own(path)))),
      columns.length > 3 && make("td", {}, path.visits && (isThrottled ? "≥ " : "") + number(path.visits)),
      nameCell(path.depth, opener, name));
    onKeys(element, {
      ArrowRight: () => toggle(true),
      ArrowLeft: () => (open.has(path) && callees(path).length ? toggle(false) : body.querySelector(`[data-key="${path.parent.id}"]`)?.focus()),
    });
    return element;
  }

  function moreRow(path, count) {
    const onclick = () => whole.add(path) && draw();
    const button = make("button", { class: "link", "data-key": `more ${path.id}`, onclick }, `Show ${counted(count, "more callee")}`);
    return make("tr", {}, ...columns.slice(0, -1).map((it) => make("td", { class: it.class })), nameCell(path.depth + 1, make("i", { class: "toggle" }), button));
  }

  function draw() {
    const [rows, waiting] = [[], [code.top]];
    while (waiting.length) {
      const path = waiting.pop();
      if (path !== code.top) rows.push(path instanceof Element ? path : row(path));
      if (path !== code.top && !open.has(path)) continue;
      const all = callees(path).sort(compare);
      const shown = all.filter((it, at) => at < MOST_CALLEES || whole.has(path) || wanted.has(it));
      if (shown.length < all.length) waiting.push(moreRow(path, all.length - shown.length));
      waiting.push(...shown.reverse());
    }
    setRows(rows);
  }

  function openTo(paths) {
    const stacks = paths.map(code.stack);
    wanted = new Set(stacks.flat());
    stacks.forEach((stack) => stack.slice(0, -1).forEach((it) => open.add(it)));
  }

  // The heaviest paths start open, as far as they fit in the box.
  function openHeaviest() {
    let room = 16 - callees(code.top).length;
    open = new Set([code.top]);
    for (const path of [...code.paths].sort((a, b) => code.total(b) - code.total(a))) {
      // Many light callees of main must not hide the way to the hot spot.
      const fits = room > (code.share(code.total(path)) >= 0.25 ? -60 : 0);
      if (!open.has(path.parent) || !fits || !path.children.some((it) => code.share(code.total(it)) >= 0.01 || it.visits)) continue;
      open.add(path);
      room -= callees(path).length;
    }
  }

  function show(element) {
    reveal(box, element);
    const indent = parseFloat(element?.lastChild.style.paddingLeft ?? 0);
    box.scrollLeft = indent > box.clientWidth / 3 ? indent - INDENT : 0;
  }

  code.follow((change) => {
    const found = change === "search" ? code.paths.filter((it) => code.isFound(it.function)) : [];
    if (change !== "choice") openHeaviest();
    openTo([...found.sort((a, b) => code.total(b) - code.total(a)).slice(0, MOST_FOUND), code.chosen.path].filter(Boolean));
    draw();
    if (change !== "choice" || code.chosen.from !== "tree") show(body.querySelector(found.length ? ".found" : ".chosen"));
  });
  byId("tree").append(box);
  openHeaviest();
}

"use strict";
// The list of hot functions, the search box, and the choice of a metric.
if (code) {
  const MOST_ROWS = 100;
  const columns = [
    { title: "Own", value: (it) => code.own(it) },
    { title: "Total", value: (it) => code.total(it) },
    { title: "Function", value: (it) => it.name, isRising: true, class: "name" },
  ];
  const [head, compare] = sortingHead(columns, columns[0], draw);
  const [body, status] = [make("tbody"), make("p", { class: "quiet", role: "status" })];
  const box = make("div", { class: "box" }, make("table", { class: "list", "aria-label": "Hot functions" }, head, body));
  const setRows = rovingRows(body);
  let listed = [];

  function row(it) {
    const [own, total, isChosen] = [code.own(it), code.total(it), it === code.chosen.function];
    const onclick = () => code.choose(it, { from: "list" });
    const button = make("button", { "data-key": it.id, title: it.name, "aria-current": isChosen || null },
      make("span", { class: "name" }, it.short), make("small", {}, [code.location(it), ...it.tags.filter((tag) => tag !== "inlined")].join(" · ")));
    const shown = (value) => (value || !it.tags.includes("throttled") ? code.percent(value) : "");
    return make("tr", { class: classes({ chosen: isChosen }), onclick },
      barCell(shown(own), code.share(own)), make("td", {}, shown(total)), make("td", { class: "name" }, button));
  }

  function draw() {
    const isListed = (it) => (code.words.length ? code.isFound(it) : code.total(it) || it.visits || it === code.chosen.function);
    listed = code.functions.filter(isListed).sort((a, b) => compare(a, b) || code.total(b) - code.total(a));
    setRows(listed.filter((it, at) => at < MOST_ROWS || it === code.chosen.function).map(row));
    const count = counted(listed.length, "function");
    const whole = `${code.metrics[code.metric].title}: ${code.amount(code.total(code.top))} in all threads.`;
    if (code.words.length) status.textContent = `${count} found${listed.length > MOST_ROWS ? `; these are the first ${MOST_ROWS}` : ""}.`;
    else status.textContent = `${whole} Own is without callees.`;
  }

  const search = make("input", { type: "search", placeholder: "Find a function or a file", "aria-label": "Find a function or a file" });
  search.oninput = () => code.search(search.value);
  onKeys(search, {
    Enter: () => listed.length && code.choose(listed[0]),
    ArrowDown: () => body.querySelector("button")?.focus(),
  });
  const metric = make("select", { onchange: () => code.measure(+metric.value) }, ...code.metrics.map((it, value) => make("option", { value }, it.title)));
  document.querySelector("#code .head").append(code.metrics.length > 1 ? make("label", {}, "Cost ", metric) : "", search);
  byId("functions").append(box, status);

  code.follow((change) => {
    metric.value = code.metric;
    const { function: chosen, from } = code.chosen;
    // A search must not hide what a link has led to.
    if (change === "choice" && !from && code.words.length && !code.isFound(chosen)) code.search((search.value = ""));
    draw();
    if (change !== "choice") box.scrollTop = 0;
    else if (from !== "list") reveal(box, body.querySelector(".chosen"));
  });
}

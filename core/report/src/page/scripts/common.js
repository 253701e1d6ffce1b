"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

// Names from the measured program only ever become text nodes and attributes, here.
function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== null && value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

const classes = (flags) => Object.keys(flags).filter((name) => flags[name]).join(" ");
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const sum = (values) => values.reduce((all, value) => all + value, 0);
const highest = (values) => values.reduce((most, value) => Math.max(most, value), 0);
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

const FORMATS = [{ maximumSignificantDigits: 3 }, { maximumFractionDigits: 0 }].map((it) => new Intl.NumberFormat("en-US", it));
function number(value) {
  return FORMATS[+(Math.abs(value) >= 1000)].format(value);
}

function quantity(value, unit) {
  const scaled = (step, prefixes) => {
    let power = 0;
    while (Math.abs(value) >= step ** (power + 1) && power < prefixes.length - 1) power++;
    return `${number(value / step ** power)} ${prefixes[power]}${unit}`;
  };
  if (unit === "B" || unit === "B/s") return scaled(1024, ["", "Ki", "Mi", "Gi", "Ti"]);
  if (unit === "Hz" || unit === "W") return scaled(1000, ["", "k", "M", "G"]);
  if (unit === "s" && Math.abs(value) < 1) {
    if (Math.abs(value) < 1e-9) return "0 s";
    return Math.abs(value) < 1e-3 ? `${number(value * 1e6)} µs` : `${number(value * 1e3)} ms`;
  }
  return unit === "%" ? `${number(value)}%` : `${number(value)} ${unit}`.trim();
}

// A long C++ name loses its template arguments, then its parameters, and then its middle.
function shortName(name) {
  const FITS = 56;
  const without = (text, open, close, isStart) => {
    let [short, depth] = ["", 0];
    for (const letter of text) {
      if (depth) depth += (letter === open) - (letter === close);
      else if (letter === open && isStart(short)) [short, depth] = [`${short}${open}…${close}`, 1];
      else short += letter;
    }
    // A name that was cut ends inside its brackets.
    return depth && !text.endsWith("...") && !text.endsWith("…") ? text : short;
  };
  if (name.length > FITS) name = without(name, "<", ">", (before) => /[\w)]$/.test(before) && !before.endsWith("operator"));
  if (name.length > FITS) name = without(name, "(", ")", (before) => /[\w>)]$/.test(before) && !before.endsWith("operator"));
  return name.length > FITS + 24 ? `${name.slice(0, 30)}…${name.slice(-49)}` : name;
}

// Scrolls a box, and never the page.
function reveal(box, element, isCentred) {
  if (!element) return;
  const [outer, inner] = [box, element].map((it) => it.getBoundingClientRect());
  if (isCentred || inner.top < outer.top + 30 || inner.bottom > outer.bottom) {
    box.scrollTop += inner.top - outer.top - (outer.height - inner.height) / 2;
  }
}

// Makes a table's rows one stop for Tab. The arrow keys move among them. Gives a function that
// puts new rows in, and leaves the focus on the button that has the same key.
function rovingRows(body) {
  const buttons = (within) => [...within.querySelectorAll("button")];
  const settle = (row) => buttons(body).forEach((it) => (it.tabIndex = row?.contains(it) ? 0 : -1));
  body.addEventListener("focusin", (event) => settle(event.target.closest("tr")));
  body.addEventListener("keydown", (event) => {
    const row = event.target.closest("tr");
    const next = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling, Home: body.firstChild, End: body.lastChild }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    if (next) buttons(next).at(-1)?.focus();
  });
  return (rows) => {
    const key = body.contains(document.activeElement) && document.activeElement.dataset.key;
    body.replaceChildren(...rows);
    settle(body.querySelector(".chosen") ?? body.firstChild);
    if (key) (body.querySelector(`[data-key="${key}"]`) ?? buttons(body).at(-1))?.focus({ preventScroll: true });
  };
}

// A row of headings that sort. Each column has a `title`, and `isRising` if it starts so.
function sortingHead(columns, first, onsort) {
  const order = { column: first, sign: first.isRising ? 1 : -1 };
  const cells = columns.map((column) => make("th", { scope: "col", class: column.class }, make("button", {
    onclick() {
      order.sign = column === order.column ? -order.sign : column.isRising ? 1 : -1;
      order.column = column;
      mark();
      onsort();
    },
  }, column.title)));
  const mark = () => cells.forEach((cell, at) => {
    if (columns[at] === order.column) cell.setAttribute("aria-sort", order.sign < 0 ? "descending" : "ascending");
    else cell.removeAttribute("aria-sort");
  });
  mark();
  const compare = (a, b) => {
    const [x, y] = [a, b].map(order.column.value);
    return order.sign * (typeof x === "string" ? x.localeCompare(y, "en", { numeric: true }) : x - y);
  };
  return [make("thead", {}, make("tr", {}, ...cells)), compare];
}

// A cell with a bar behind its text. `share` runs from 0 to 1.
const barCell = (text, share, more = "") => make("td", { class: `bar ${more}`, style: `--share: ${100 * share}%` }, text);

// Cells run from 0 to 1, or are null. One colour at many strengths reads on a light and on a dark page.
function heatMap(rows, height) {
  const canvas = make("canvas", { width: rows[0].length, height: rows.length, style: `height: ${height}px` });
  const image = new ImageData(canvas.width, canvas.height);
  rows.flat().forEach((value, at) => {
    if (value !== null) image.data.set([0x2f, 0x86, 0xe0, 24 + 231 * value], 4 * at);
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

const ramp = (top) => make("small", { class: "scale" }, "0", make("i", { class: "ramp" }), top);
const legend = (keys) => make("p", { class: "legend" }, ...keys.map(([kind, name]) => make("small", { class: kind }, make("i", { class: "key" }), name)));

// Where the pointer is in an element, from 0 to just under 1 on each axis.
function place(event, element) {
  const box = element.getBoundingClientRect();
  return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height].map((it) => clamp(it, 0, 0.99999));
}

// A picture that takes the focus. Its `output` is read aloud only while it has that.
function focusable(element, label, output) {
  Object.entries({ tabindex: 0, role: "application", "aria-label": label }).forEach((it) => element.setAttribute(...it));
  output.setAttribute("aria-live", "off");
  element.addEventListener("focus", () => output.setAttribute("aria-live", "polite"));
  element.addEventListener("blur", () => output.setAttribute("aria-live", "off"));
  return element;
}

// Runs the action of that key, if there is one.
function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  });
}

// The names beside a picture's rows. Of thin rows, only some have one.
function rowLabels(names, height) {
  const each = height / names.length;
  const step = each >= 13 ? 1 : Math.ceil(24 / each);
  const label = (name, at) => at % step === 0 && at * each + 12 <= height &&
    make("span", { title: name, style: `top: ${at * each + Math.max(each / 2, 6)}px` }, name);
  return make("div", { class: "labels", "aria-hidden": true }, ...names.map(label));
}

// A table's shares get bars.
for (const table of document.querySelectorAll(".numbers")) {
  const column = [...table.rows[0].cells].findIndex((it) => it.textContent === "Share");
  for (const cell of [...table.rows].map((row) => row.cells[column]).filter((it) => /^[\d.]+%\s*$/.test(it?.textContent))) {
    cell.replaceWith(barCell(cell.textContent, parseFloat(cell.textContent) / 100));
  }
}

for (const box of document.querySelectorAll(".scroll")) {
  // The keyboard must reach what a narrow window hides.
  new ResizeObserver(() => (box.scrollWidth > box.clientWidth ? (box.tabIndex = 0) : box.removeAttribute("tabindex"))).observe(box);
}

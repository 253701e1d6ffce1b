"use strict";
const data = JSON.parse(document.getElementById("data").textContent);

// Names from the measured program only ever become text nodes, here.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function number(value) {
  const digits = Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString("en-US", digits);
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
  return `${number(value)} ${unit}`.trim();
}

// Cells run from 0 to 1, or are null. One colour at many strengths reads on a light and on a dark page.
function heatMap(rows, height) {
  const canvas = make("canvas", { width: rows[0].length, height: rows.length });
  canvas.style.height = `${height}px`;
  const image = new ImageData(canvas.width, canvas.height);
  rows.flat().forEach((value, at) => {
    if (value !== null) image.data.set([0x2f, 0x86, 0xe0, 24 + 231 * value], 4 * at);
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function ramp(top) {
  return make("small", {}, "0", make("i", { className: "key ramp" }), top);
}

// Where the pointer is in an element, from 0 to just under 1 on each axis.
function place(event, element) {
  const box = element.getBoundingClientRect();
  const within = (share) => Math.min(Math.max(share, 0), 0.99999);
  return [within((event.clientX - box.left) / box.width), within((event.clientY - box.top) / box.height)];
}

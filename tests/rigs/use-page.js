// Uses a report page as a reader would, and leaves what it saw in an element with the id "seen".
"use strict";
const seen = { errors: [] };
addEventListener("error", (event) => seen.errors.push(event.message));
addEventListener("securitypolicyviolation", (event) => seen.errors.push(event.blockedURI));

function useCharts(all, press) {
  const memory = all(".chart").find((it) => it.querySelector("b").textContent === "Memory");
  const view = () => [all("#span")[0].textContent, memory.querySelector("output").value];
  seen.whole = view();
  const frame = all(".frame")[0];
  const box = frame.getBoundingClientRect();
  for (const [type, share] of [["down", 0.5], ["move", 0.7], ["up", 0.75], ["leave", 0.75]]) {
    frame.dispatchEvent(new PointerEvent(`pointer${type}`, { clientX: box.left + share * box.width }));
  }
  seen.zoomed = view();
  press("All");
  seen.reset = view();
}

function useCalls(all, press) {
  const flame = () => all(".flame div").map((it) => [it.textContent, it.style.width]);
  const tree = () => all(".tree .name").map((it) => it.textContent);
  [seen.flame, seen.tree] = [flame(), tree()];
  all(".flame div").at(-1).click();
  press("Visits");
  [seen.focused, seen.byVisits] = [flame(), tree()];
}

addEventListener("load", () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const press = (text) => all("button").find((it) => it.textContent === text).click();
  // Headless Chromium has no narrower window than 500 pixels.
  document.body.style.width = "360px";
  if (all("#timeline").length) useCharts(all, press);
  if (all("#calls").length) useCalls(all, press);
  seen.overflow = document.body.scrollWidth - 360;
  seen.heatMaps = all("canvas").map((it) => [it.width, it.height]);
  seen.loaded = [...all("img"), ...performance.getEntriesByType("resource")].map((it) => it.src ?? it.name);
  seen.ink = getComputedStyle(document.body).color;
  const textContent = JSON.stringify(seen).replaceAll("<", "\\u003c");
  document.body.append(Object.assign(document.createElement("script"), { id: "seen", type: "application/json", textContent }));
});

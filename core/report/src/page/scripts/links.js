"use strict";
// Makes links of the places that the page's text names, whichever check or table names them.
if (code) {
  const [byFile, targets] = [new Map(), new Map()];
  for (const it of code.functions.filter((it) => it.base)) byFile.get(it.base)?.push(it) ?? byFile.set(it.base, [it]);
  const hasLine = (it, line) => it.lines.some(([own]) => own === line);
  const stem = (name) => name.replace(/\.\.\.$|…$/, "");

  function link(chosen, line, ...content) {
    const element = make("a", { href: "#source", onclick: () => code.visit(chosen, line) }, ...content);
    targets.set(element, [chosen, line]);
    return element;
  }

  // Several functions may share a line, and several files a name. The text before it tells which.
  function atLine(base, line, before) {
    const all = byFile.get(base) ?? [];
    const isNamed = (it) => [it.name, it.short].some((name) => before.endsWith(`${name} (`));
    const own = all.filter((it) => hasLine(it, line) || it.line === line);
    const isOneFile = own.every((it) => it.file === own[0].file);
    return own.find(isNamed) ?? (isOneFile ? own[0] : null) ?? all.find(isNamed);
  }

  // A region of OpenMP is named after the function that holds it, so the line goes first.
  function ofPlace({ function: name, file, line, call }) {
    const isNamed = (it) => it.name === name || (name !== stem(name) && it.name.startsWith(stem(name)));
    const all = code.functions.filter((it) => !file || code.files[it.file] === file);
    const own = all.filter((it) => hasLine(it, +line));
    const named = all.filter(isNamed);
    const isProgram = named.every((it) => it.paths.every((path) => path.parent === code.top));
    return own.find(isNamed) ?? own[0] ?? (isProgram && call ? code.functions.find((it) => it.name === call) : null) ?? named[0];
  }

  // In a sentence, a C++ name is a word that runs on into brackets.
  function withShortNames(text) {
    let [short, word, depth] = ["", "", 0];
    for (const letter of `${text} `) {
      if ("<(".includes(letter) && (depth || /[\w>)]$/.test(word))) depth++;
      else if (">)".includes(letter) && depth) depth--;
      if (letter !== " " || depth) word += letter;
      else [short, word] = [`${short}${/[<(].*(, |::)/.test(word) ? shortName(word) : word} `, ""];
    }
    return (short + word).slice(0, -1);
  }

  for (const element of document.querySelectorAll("[data-function]")) {
    const { function: name, line } = element.dataset;
    const chosen = ofPlace(element.dataset);
    if (element.matches(".place")) Object.assign(element, { title: name, textContent: element.textContent.replace(name, () => shortName(name)).trim() });
    if (chosen) element.append(link(chosen, +line || null, ...element.childNodes));
  }

  for (const element of document.querySelectorAll("#verdict :is(h2, p), .view td, .view td small")) {
    for (const node of [...element.childNodes].filter((it) => it.nodeType === Node.TEXT_NODE)) {
      const text = withShortNames(node.data);
      if (text !== node.data) element.title = element.textContent;
      const parts = [];
      let end = 0;
      for (const { 0: whole, 1: base, 2: line, index } of text.matchAll(/(?<![^\s(/@])([^\s(),:/@]+):(\d+)(-\d+)?/g)) {
        const chosen = atLine(base, +line, text.slice(0, index));
        if (!chosen) continue;
        const named = `${chosen.short} (`;
        const isWhole = text.slice(end, index).endsWith(named) && text[index + whole.length] === ")";
        const [from, to] = isWhole ? [index - named.length, index + whole.length + 1] : [index, index + whole.length];
        parts.push(text.slice(end, from), link(chosen, +line, text.slice(from, to)));
        end = to;
      }
      node.replaceWith(...parts, text.slice(end));
    }
  }

  // These open their findings, and so hold no links.
  document.querySelectorAll(".finding h3").forEach((it) => (it.textContent = withShortNames(it.textContent)));
  addEventListener("beforeprint", () => document.querySelectorAll("details.finding").forEach((it) => (it.open = true)));

  // A finding leads to the place that its advice names, or else to that of its evidence.
  const places = [...document.querySelectorAll(".finding")].map((finding) => {
    const found = [".advice a", ".evidence a", "[hidden] a"].map((it) => finding.querySelector(it)).find(Boolean);
    // One that has no place of its own, such as a lack of CPUs, only mentions some.
    if (!finding.querySelector(".advice a, [hidden] a")) return null;
    const [chosen, line] = targets.get(found);
    const text = data.quotes[chosen.file]?.lines ?? {};
    const numbers = line in text ? [line - 1, line, line + 1].filter((it) => it in text) : [];
    const where = chosen.base && line ? code.location(chosen, line) : chosen.short;
    finding.querySelector(".advice").after(make("div", { class: "excerpt" },
      numbers.length > 0 && sourceTable(chosen, numbers, null, line),
      link(chosen, line, `Show ${where} and its call paths`)));
    return [chosen, line];
  });

  const heaviestSpot = [...document.querySelectorAll("#account .spot a")].map((it) => targets.get(it)).find(([, line]) => line);
  const hottest = code.functions.reduce((best, it) => (code.own(it) > code.own(best) ? it : best));
  code.visit(...(places.find(Boolean) ?? heaviestSpot ?? [hottest]));
  // The list and the tree start with their heaviest rows, whatever is chosen.
  document.querySelectorAll(":is(#functions, #tree) .box").forEach((box) => box.scrollTo(0, 0));
}

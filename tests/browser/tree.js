// The page of the profile that browser.rs makes: main() calls a function with a hostile name, one that
// is called often, one with a long name, and a chain of 50.
"use strict";
const { assert, play } = require("./user.js");

const HOSTILE = "</script><img src=x onerror=alert(1)>operator<<";
const SHORT = "solver::sweep<…>(grid<…>&)";
const callees = async (user) => (await user.texts("#tree span.name")).filter((it) => !it.startsWith("level"));

play({
  async "by mouse"(user) {
    assert.deepEqual(await callees(user), ["main", HOSTILE, "often", SHORT]);
    assert((await user.box("#tree tr", SHORT)).height < 30);
    await user.click("#tree th button", "Calls");
    assert.deepEqual(await callees(user), ["main", "often", HOSTILE, SHORT]);
    const [whole, part] = [await user.box(".flame div", "main"), await user.box(".flame div", HOSTILE)];
    assert(Math.abs(part.width / whole.width - 0.4) < 0.005);

    await user.click(".flame .more", "deeper calls");
    await user.click(".flame div", "level_40");
    const nearest = [35, 36, 37, 38, 39, 40].map((it) => `level_${it}`);
    assert.deepEqual((await user.texts(".flame div")).slice(0, 9), ["main", "level_1", "⋯ 33 more callers", ...nearest]);
    assert.equal(await user.text("#source h3"), "level_40");
    await user.click("#flame button", "Reset");
    await user.find(".flame div", HOSTILE);
    const [outer, inner] = [await user.box("#tree span.name", "level_39"), await user.box("#tree span.name", "level_40")];
    assert(inner.left - outer.left > 10, "the tree has stopped indenting");

    await user.click("#functions tbody tr", SHORT);
    await user.click("#source summary");
    assert(await user.isOnScreen("#source details p", "std::allocator"));
  },

  async "by keyboard"(user) {
    await user.tabTo("input[type=search]");
    assert(!(await user.texts("#tree span.name")).includes("needle"));
    await user.page.keyboard.type("NEED");
    assert.deepEqual(await user.texts("#functions span.name"), ["needle"]);
    assert.deepEqual(await user.texts("#tree .found span.name"), ["needle"]);
    await user.press("Enter");
    assert.equal(await user.text("#source h3"), "needle");

    await user.tabTo(".flame");
    await user.press("ArrowDown", "ArrowRight", "Enter");
    assert.deepEqual(await user.texts(".flame div"), ["main", "often"]);
    await user.press("Escape");
    await user.find(".flame div", HOSTILE);

    await user.tabTo("#tree .chosen button");
    await user.press("Home");
    await user.page.keyboard.down("Shift");
    await user.press("Tab");
    await user.page.keyboard.up("Shift");
    await user.press("Enter");
    assert.deepEqual([await user.focused(), await callees(user)], ["Callees of main", ["main"]]);
    await user.press("ArrowRight", "ArrowDown", "Enter");
    assert.deepEqual([await user.focused(), await user.text("#source h3")], [HOSTILE, HOSTILE]);
  },

  async "on a phone"(user) {
    const { width, height } = await user.box("#tree button.toggle");
    assert(Math.min(width, height) >= 36);
    await user.tap("#tree button.toggle");
    await user.page.waitForSelector("#tree [aria-expanded=false]");
    await user.tap("#threads .frame", "", 0.75, 0.3);
    assert.match(await user.text("#threads output"), /^rank 1: \d/);
  },
});

// The page of write_job's 3 tasks over 200 s. The last has 1 GiB in its row at 67 s, and else all have 1 MiB.
"use strict";
const { assert, play } = require("./user.js");

const MEMORY = ".chart:has([aria-label^='Memory of'])";
const view = async (user) => [await user.text("#span"), await user.texts(`${MEMORY} .labels span`)];
const WHOLE = ["0 s to 200 s", ["0", "512 MiB", "1 GiB"]];

play({
  async "by mouse"(user) {
    assert.deepEqual(await view(user), WHOLE);
    for (const [second, reading] of [[66.5, /: 1 MiB$/], [67.5, /\(1 MiB to 1 GiB\)$/]]) {
      await user.hover(`${MEMORY} .frame`, "", second / 200);
      assert.match(await user.text(`${MEMORY} output`), reading);
    }
    await user.hover(".frame", "", 0.5);
    await user.page.mouse.down();
    await user.hover(".frame", "", 0.75);
    await user.page.mouse.up();
    const [span, axis] = await view(user);
    assert.deepEqual([span.match(/[\d.]+/g).map(Math.round), axis], [[100, 150], ["0", "512 KiB", "1 MiB"]]);
    await user.click("#time button", "All");
    assert.deepEqual(await view(user), WHOLE);
  },

  async "by keyboard"(user) {
    await user.tabTo(".map .frame");
    await user.press("ArrowRight", "ArrowDown", "ArrowDown");
    assert.match(await user.text(".map output"), /^2 s: task 2, about \d/);
    await user.press("+");
    assert.equal(await user.text("#span"), "1 s to 101 s");
    await user.press("Escape");
    assert.deepEqual(await view(user), WHOLE);
  },

  async "on a phone"(user) {
    const [x, y] = await user.point(".map .frame", "", 0.5, 0.9);
    const before = await user.box(".map .frame");
    await user.page.touchscreen.tap(x, y);
    assert.match(await user.text(".map output"), /task 2, about \d/);
    assert.deepEqual(await user.box(".map .frame"), before);
  },
});

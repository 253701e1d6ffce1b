// The page of "causes lock", in which update() waits for a lock that is held during rehash().
"use strict";
const { assert, play } = require("./user.js");

const LINE = "#source tr.chosen";

async function seesSource(user, name, text) {
  assert.equal(await user.text("#source h3"), name);
  assert(await user.isOnScreen(LINE, text), `${text} is not on the screen`);
  assert.match(await user.text(`${LINE} .bar`), /^\d\d+\.\d%$/);
}

play({
  async "from the verdict to the line, by mouse"(user) {
    for (const [selector, text] of [["#verdict h2", "table_lock"], [".gain", "% of the run"], [".excerpt .chosen", "at: rehash"], ["#account .stack"], ["#account .kind", "Locks"]]) {
      assert(await user.isOnScreen(selector, text), `${selector} is not on the first screen`);
    }
    assert((await user.box("#functions tbody tr")).top < 1100);

    await user.click(".evidence a", "update");
    await seesSource(user, "update", "pthread_mutex_lock(&table_lock)");
    assert.equal(await user.text("#code option:checked"), "Time blocked");
    await user.click("#account .kind a", "Compute");
    await seesSource(user, "rehash", "at: rehash");
    assert.match(await user.text("#source dd"), /update:\d+›rehash$/);
    await user.click("#source dd button", "update");
    await seesSource(user, "update", "rehash();");

    await user.click("#functions tbody tr", "solve");
    assert.equal(await user.text("#source h3"), "solve");
    assert.match(await user.text("#tree .chosen .name"), /^solve/);
    await user.click(".flame div", "rehash");
    assert.match(await user.text("#functions .chosen .name"), /^rehash/);
    assert.deepEqual(await user.texts(".threads th"), ["thread 1 in causes", "thread 2 in causes"]);
    if (user.isChromium) assert.equal(Buffer.from(await user.page.pdf({ timeout: 0 })).toString("latin1", 0, 4), "%PDF");
  },

  async "the same by keyboard"(user) {
    await user.tabTo(".evidence a", "update");
    await user.press("Enter");
    await seesSource(user, "update", "pthread_mutex_lock");
    await user.press("Tab");
    assert.equal(await user.focused(), "Source lines");
    await user.tabTo("#source dd button", "pthread_mutex_lock");
    await user.press("Enter");
    assert.match(await user.text("#source h3"), /pthread_mutex_lock/);
    await user.tabTo(".courses .frame");
    await user.press(...Array(20).fill("ArrowRight"));
    assert.match(await user.text(".courses output"), /s: the program, .*(Locks|Compute|No CPU) \d+%/);
  },

  async "on a phone"(user) {
    assert(await user.isOnScreen("#verdict h2"));
    await user.tap(".excerpt a");
    await user.page.waitForFunction(() => location.hash === "#source");
    await seesSource(user, "rehash", "at: rehash");
  },
});

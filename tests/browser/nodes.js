// The page of odd_node.c with 8 ranks on 4 nodes. Ranks 4 and 5, on n3, have more work and more memory.
"use strict";
const { assert, play } = require("./user.js");

const [NODES, RANKS] = ["node", "rank"].map((word) => `table[aria-label='Each ${word}']`);

play({
  async "by mouse"(user) {
    assert.match(await user.text("div.roster p"), /Node n3 (stands out|has the most work)/);
    await user.click(`${NODES} button`, "Peak memory");
    assert.match(await user.text(`${NODES} tbody tr`), /^n3 2 ranks.*▲ \d+ MiB/);
    await user.click(`${RANKS} button`, "Work outside MPI");
    await user.click(`${RANKS} button`, "Peak memory");
    assert.deepEqual((await user.texts(`${RANKS} tbody th`)).slice(0, 2).sort(), ["4 on n3", "5 on n3"]);
    await user.find(".courses .labels span", "rank 4 on n3");
    await user.find("#own-charts .labels span", "rank 7 on n4");
    assert((await user.box("#own-charts")).bottom <= (await user.box("#shared-charts")).top);

    assert.deepEqual([(await user.texts(".threads th")).length, await user.text(".threads th")], [8, "rank 0, thread 0 in odd_node on n1"]);
    await user.find("#ranks p", "helper threads");
    await user.hover("#peers .frame", "", 3.5 / 8, 2.5 / 8);
    assert.equal(await user.text("#peers output"), "From rank 2 to rank 3: 80 KiB in 10 messages");
    await user.click("#parallel a", "exchange");
    assert(await user.isOnScreen("#source tr.chosen", "MPI_Sendrecv"));
  },

  async "by keyboard"(user) {
    await user.tabTo("nav a", "Nodes and ranks");
    await user.press("Enter");
    await user.tabTo("#peers .frame");
    await user.press("ArrowRight");
    assert.equal(await user.text("#peers output"), "From rank 0 to rank 0: nothing");
    await user.press("ArrowRight");
    assert.match(await user.text("#peers output"), /^From rank 0 to rank 1: 80 KiB/);
  },

  async "on a phone"(user) {
    await user.tap(".courses .frame", "", 0.5, 4.5 / 8);
    assert.match(await user.text(".courses output"), /s: rank 4 on n3, \w/);
  },
});

// Usage: open.js BROWSER FILE...
// Prints, for each page, the median seconds from asking for it until it has been painted.
"use strict";
const { assert, launch, User, DESK } = require("./user.js");

(async ([name, ...files]) => {
  const browser = await launch(name);
  try {
    for (const file of files) {
      const times = [];
      for (let round = 0; round < 5; round++) {
        const user = await User.open(browser, file, DESK);
        times.push(await user.page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))));
        for (const selector of [".flame div", ".courses canvas", ".map canvas", "table.roster tbody tr", "#threads canvas"]) await user.find(selector);
        assert.deepEqual(user.errors, []);
        await user.page.close();
      }
      console.log(times.sort((a, b) => a - b)[2] / 1000);
    }
  } finally {
    await browser.close();
  }
})(process.argv.slice(2));

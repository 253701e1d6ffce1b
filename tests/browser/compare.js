// The comparison of "sleep 0.2" with "sleep 1.2".
"use strict";
const { assert, play } = require("./user.js");

async function readsWhatChanged(user) {
  const headings = await user.texts("section h2");
  const at = (start) => headings.findIndex((it) => it.startsWith(start));
  assert(at("What changed") >= 0 && at("What changed") < at("The other figures"), `${headings}`);
  assert(await user.isOnScreen("h2", "What changed"));
  assert.match((await user.texts("section tbody tr"))[0], /Wall time/);
}

play({ "at a desk": readsWhatChanged, "on a phone": readsWhatChanged });

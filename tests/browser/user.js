// A reader of a page, in a real browser. Mouse, keys and touches are the browser's own events.
"use strict";
const assert = require("node:assert/strict");
const { pathToFileURL } = require("node:url");
const puppeteer = require("puppeteer-core");

const PATIENCE = 180_000;
const DESK = { width: 1280, height: 800 };
const PHONE = { width: 360, height: 740 };
const BROWSERS = {
  chromium: {
    browser: "chrome",
    args: ["--disable-gpu", "--disable-quic", "--disable-component-update", ...(process.getuid() === 0 ? ["--no-sandbox"] : [])],
  },
  "firefox-esr": { browser: "firefox" },
};

function launch(name) {
  const places = process.env.PATH.split(":").map((directory) => `${directory}/${name}`);
  const executablePath = places.find(require("node:fs").existsSync);
  return puppeteer.launch({ ...BROWSERS[name], executablePath, timeout: PATIENCE, protocolTimeout: PATIENCE });
}

class User {
  static async open(browser, file, viewport) {
    const user = Object.assign(new User(), { page: await browser.newPage(), errors: [] });
    const { page } = user;
    user.isChromium = (await browser.version()).includes("Chrome");
    page.on("pageerror", (error) => user.errors.push(error.message));
    page.on("console", (message) => message.type() === "error" && user.errors.push(message.text()));
    await page.setViewport({ ...viewport, ...(user.isChromium && { hasTouch: viewport === PHONE }) });
    await page.goto(pathToFileURL(file).href, { timeout: PATIENCE });
    return user;
  }

  // The first element that has this text.
  async find(selector, text = "") {
    const first = (selector, text) => [...document.querySelectorAll(selector)].find((it) => it.textContent.includes(text));
    const element = (await this.page.evaluateHandle(first, selector, text)).asElement();
    assert(element, `no ${selector} with "${text}" among ${await this.texts(selector)}; errors: ${this.errors}`);
    return element;
  }

  texts = (selector) => this.page.$$eval(selector, (all) => all.map((it) => it.textContent.trim()));
  text = async (selector) => (await this.find(selector)).evaluate((it) => it.textContent.trim());
  boxOf = (element) => element.evaluate((it) => it.getBoundingClientRect().toJSON());
  box = async (selector, text) => this.boxOf(await this.find(selector, text));
  focused = () => this.page.evaluate(() => document.activeElement.getAttribute("aria-label") ?? document.activeElement.textContent);

  async isOnScreen(selector, text) {
    const { top, bottom, left } = await this.box(selector, text);
    return top >= 0 && bottom > top && bottom <= this.page.viewport().height && left >= 0;
  }

  // Scrolls to an element, and gives the point that is so far across and down in it.
  async point(selector, text, across = 0.5, down = 0.5) {
    const element = await this.find(selector, text);
    await element.evaluate((it) => it.scrollIntoView({ block: "center" }));
    // A link may run over two lines.
    const { left, top, width, height } = await element.evaluate((it) => it.getClientRects()[0].toJSON());
    return [left + across * width, top + down * height].map(Math.round);
  }

  click = async (...where) => this.page.mouse.click(...(await this.point(...where)));
  hover = async (...where) => this.page.mouse.move(...(await this.point(...where)));
  tap = async (...where) => this.page.touchscreen.tap(...(await this.point(...where)));

  async press(...keys) {
    for (const key of keys) await this.page.keyboard.press(key);
  }

  async tabTo(selector, text) {
    const wanted = await this.find(selector, text);
    for (let count = 0; count < 120; count++) {
      await this.press("Tab");
      if (await wanted.evaluate((it) => it === document.activeElement)) return;
    }
    assert.fail(`Tab does not reach ${selector}`);
  }

  // The page is accessible, fits its window, has loaded nothing, and has had no error.
  async leave() {
    const { page } = this;
    await page.$$eval("details", (all) => all.forEach((it) => (it.open = true)));
    await page.evaluate(require("axe-core").source);
    for (const value of this.isChromium ? ["light", "dark"] : [null]) {
      if (value) await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value }]);
      const faults = await page.evaluate(async () => {
        // The bar of links would hide whatever has been scrolled under it.
        scrollTo(0, 0);
        const tags = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"];
        const { violations } = await axe.run({ runOnly: tags, resultTypes: ["violations"] });
        return violations.map(({ id, nodes }) => `${id}, ${nodes.length} times: ${nodes[0].html} ${nodes[0].failureSummary}`);
      });
      assert.deepEqual(faults, []);
    }
    const seen = await page.evaluate(() => ({
      overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
      loaded: [...document.images, ...performance.getEntriesByType("resource")].map((it) => it.src ?? it.name).filter((it) => it !== "data:,"),
    }));
    assert.deepEqual({ ...seen, errors: this.errors }, { overflow: 0, loaded: [], errors: [] });
    await page.close();
  }
}

// Plays each part on a fresh page, in the browser and on the file that the command line names.
// A part whose name has "phone" gets a phone's screen.
async function play(parts) {
  const [name, file] = process.argv.slice(2);
  const browser = await launch(name);
  try {
    for (const [title, part] of Object.entries(parts)) {
      console.log(`${name}: ${title}`);
      const user = await User.open(browser, file, title.includes("phone") ? PHONE : DESK);
      await part(user);
      await user.leave();
    }
  } finally {
    await browser.close();
  }
}

module.exports = { assert, launch, play, User, DESK };

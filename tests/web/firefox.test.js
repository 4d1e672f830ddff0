// A short pass of each view, and of the element on another origin, in Firefox.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import { Builder, By, Key } from "selenium-webdriver";
import { Options, ServiceBuilder } from "selenium-webdriver/firefox.js";

import { blog } from "./blog.js";
import { site } from "./site.js";
import { command, filesFolder } from "../support/package.js";

const prefix = process.env.MMAEMU_FIREFOX;
const skip = !prefix && "needs MMAEMU_FIREFOX, which ./dev test --full sets";

function startFirefox() {
  const env = { ...process.env, LD_LIBRARY_PATH: join(prefix, "lib") };
  const options = new Options()
    .setBinary(join(prefix, "bin/FirefoxApp/firefox"))
    .addArguments("--headless");
  return new Builder()
    .forBrowser("firefox")
    .setFirefoxOptions(options.windowSize({ width: 1280, height: 900 }))
    .setFirefoxService(new ServiceBuilder(join(prefix, "bin/geckodriver")).setEnvironment(env))
    .build();
}

test("in Firefox", { skip }, async (suite) => {
  const folder = filesFolder();
  const driver = await startFirefox();
  suite.after(() => driver.quit());

  /** In the view that is shown, or in the element. `name` may also be a label or a button's text. */
  const lookUp = (name) =>
    driver.executeScript((wanted) => {
      const scope =
        document.querySelector("mmaemu-example")?.shadowRoot ??
        document.querySelector(".view:not([hidden])");
      const named = [...(scope?.querySelectorAll("label, button, [aria-label]") ?? [])].find(
        (each) => (each.ariaLabel ?? each.textContent) === wanted,
      );
      return named
        ? (named.control ?? named)
        : wanted.startsWith(".") && scope?.querySelector(wanted);
    }, name);
  const find = (name) => driver.wait(() => lookUp(name), 30_000, `there is no ${name}`);
  async function type(name, text) {
    const input = await find(name);
    await driver.executeScript("arguments[0].focus(); arguments[0].select()", input);
    await driver.actions().sendKeys(text).perform();
  }
  async function shows(name, expected) {
    let text;
    const fits = async () => {
      text = await driver
        .executeScript("return arguments[0].textContent", await find(name))
        .catch(String);
      return text.includes(expected);
    };
    await driver
      .wait(fits, 30_000)
      .catch(() => assert.fail(`${name} shows ${text}, not ${expected}`));
  }

  await suite.test("the instruction view", async () => {
    await driver.get(site);
    await shows("Result 2", "72");
    await (await find("Inputs")).sendKeys(Key.DOWN);
    await shows("Exact sum", "125.5025634765625");
    await (await find("Inputs")).sendKeys(Key.DOWN, Key.DOWN, Key.DOWN);
    await shows("Exact sum", "129.5025634765625");
    await type("a[2]", "3");
    await shows("Exact sum", "134.7525634765625");
    await (await find("Undo")).click();
    await shows("Exact sum", "129.5025634765625");
  });

  await suite.test("the GEMM view", async () => {
    await driver.get(`${site}#v=1&view=gemm&data=files`);
    await (await find("File for A")).sendKeys(join(folder, "x.npy"));
    for (const [name, target] of [
      ["static", "--profile=hopper"],
      ["modelopt-nvfp4", "--gpu=b200"],
    ]) {
      await (await find("File for B")).sendKeys(join(folder, `${name}.safetensors`));
      const words = `gemm x.npy ${name}.safetensors:l.weight --quantize --fast --splitk assume --out-dtype bf16 ${target}`;
      await shows("Downloads", command(words.split(" "), folder).sha256);
    }
  });

  await suite.test("the split-K view, and Back from under its dialog", async () => {
    await driver.get(`${site}#v=1&view=splitk`);
    await shows("Answer", "Changes between M = 64 and 80");
    await shows("Decision", "S = 3, pairwise");
    await (await find("Share or copy")).click();
    await driver.navigate().back();
    await shows("Downloads", "x.npy");
    assert.deepEqual(await driver.findElements(By.css("dialog[open]")), []);
  });

  await suite.test("the element", async () => {
    await driver.get(blog);
    await shows("What the example printed", "16384");
    assert.equal(
      await (await find(".frame")).getCssValue("background-color"),
      "rgb(247, 248, 250)",
    );
    assert.equal(await (await find("Example code")).getCssValue("caret-color"), "rgb(23, 27, 34)");
    await type(
      "Example code",
      'import "libmmaemu"; setTimeout(() => console.log("late"), 200);\nsetTimeout(() => mmaemu.dot([0.1], [1]), 400);',
    );
    await (await find("Run")).click();
    await shows(".bar", "It failed.");
    await shows("What the example printed", "late\nInvalidArgumentError");
    await shows("What the example printed", "(line 2)");
  });
});

// Rows that are pasted into the instruction view.
import assert from "node:assert/strict";

import { field, pageTest, paste, region, shows, site } from "./site.js";
import { seeded } from "../support/package.js";

const exact = (page) => region(page, "Exact sum").locator(".number");
const notes = (page) => page.locator(".notice.rounding");
const open = (page) => page.goto(`${site}#v=1&view=instruction&a=38.38.38.38&b=4a.4c.4e.50`);
const rowOf = (page) =>
  page.locator(".pair input.a").evaluateAll((inputs) => inputs.map(({ value }) => value));

pageTest("a row is pasted as people have it", async (page) => {
  await open(page);
  const forms = [
    "N, 2, -1.5, 4",
    "N\t2\t-1.5\t4\r\n",
    "N\n2\n-1.5\n4",
    "N;2;-1,5;4",
    "weight [kg]\nN\n2\n-1.5\n4",
    "[np.float32(N), np.float32(2.0), np.float32(-1.5), np.float32(4.0)]",
    "[N.  2.  -1.5\n  4. ]",
    "tensor([[N, 2, −1.5, 4]], dtype=torch.float16)",
    "[[N. ]\n [ 2. ]\n [-1.5]\n [ 4. ]]",
    "tensor([[N],\n        [2.],\n        [-1.5],\n        [4.]], device='cuda:0', grad_fn=<TBackward0>)",
    "(N, 2, -1.5, 4)",
    "Out[3]: array([N, 2. , -1.5, 4. ], dtype=float32)",
    "N, 2^1, -1.5, 2**2",
    "0    N\n1    2.0\n2   -1.5\n3    4.0\nName: w, dtype: float64",
    "     w\n0    N\n1  2.0\n2 -1.5\n3  4.0",
    "0    N\n1  2.0\n2 -1.5\n3  4.0",
    "N 0x40 -1.5 4",
    "a = np.array([N, 2, -1.5, 4])",
    "Float32Array(4) [ N, 2, -1.5, 4 ]",
  ];
  for (const [index, form] of forms.entries()) {
    const first = 1 + (index % 16);
    await paste(page, form.replace("N", first));
    await shows(exact(page), 5 * first + 33.5);
  }
  await paste(page, "2^-9, 1, 2");
  await shows(field(page, "a[0]"), 2 ** -9);
  await paste(page, "0x38 0x40");
  await shows(exact(page), 17);

  const bad = {
    "1 2\n3 4": /one row or one column/,
    "[[1, 2], [3, 4]]": /one row/,
    "(array([1, 2]), array([3, 4]))": /one row/,
    "1, two, 3": /two/,
    "[1, two, 3]": /“two”/,
    "[1, 2, ..., 9]": /left out/,
    " ": /no values/,
    ["1 ".repeat(4097)]: /limit is 4,096/,
  };
  for (const [text, message] of Object.entries(bad)) {
    await paste(page, text);
    await shows(page.locator(".paste").getByRole("alert"), message);
  }
  await shows(exact(page), 17);
});

pageTest("a paste changes neither Repeat nor the other row", async (page) => {
  await open(page);
  await field(page, "Repeat").fill("5000");
  await paste(page, "1 2");
  await shows(exact(page), 17 * 5000);
  await shows(notes(page), "a has 2 values and b has 4, so zeros fill the shorter.");
  await paste(page, "1 1 1 1 1 1 1 1");
  await shows(exact(page), 26 * 4096);
  await shows(notes(page), /Repeat would make more than 32,768 .* taken 4,096 times/);
  await shows(field(page, "Repeat"), 5000);
  await paste(page, "1 1 1 1");
  await shows(exact(page), 26 * 5000);
  await shows(notes(page), "");
});

pageTest("a damaged row is read as the numbers in it, or is refused", async (page) => {
  await page.goto(`${site}#v=1&view=instruction&inputs=bf16&a=0&b=0`);
  await paste(page, "7");
  const { next, pick } = seeded(1);
  const forms = [
    "[3, 5, 7]",
    "(3, 5, 7)",
    "array([[3],\n [5],\n [7]])",
    "3, 5, 7",
    "Out[9]: [3 5 7]",
  ];
  const outcomes = { read: 0, refused: 0 };
  for (let round = 0; round < 150; round++) {
    const form = pick(forms);
    const at = Math.floor(next() * (form.length + 1));
    const text =
      form.slice(0, at) + pick([..."[](){},; \n", ""]) + form.slice(at + pick([0, 0, 1]));
    const isRead = await page.locator(".paste").evaluate(async (box, given) => {
      const tick = () => new Promise((resume) => setTimeout(resume));
      box.querySelector("textarea").value = given;
      box.querySelector("textarea").dispatchEvent(new Event("input"));
      await tick();
      box.querySelector("button").click();
      await tick();
      return !box.querySelector("[role=alert]");
    }, text);
    outcomes[isRead ? "read" : "refused"]++;
    // A comma between digits may be a decimal one, and a first line with letters a heading.
    if (isRead && !/\d,\d/.test(text))
      assert.deepEqual(await rowOf(page), text.replace(/^O[^:]*:/, "").match(/\d+/g), text);
  }
  assert.ok(outcomes.read > 30 && outcomes.refused > 10, JSON.stringify(outcomes));
});

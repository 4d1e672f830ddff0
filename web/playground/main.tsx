import { load } from "libmmaemu";
import { render } from "preact";

import { App } from "./app";
import { adopt } from "./library";
import { keepControlsSteady } from "./parts/steady";
import { messageOf } from "./parts/text";
import { applySavedTheme } from "./parts/theme";

applySavedTheme();
keepControlsSteady();
// A file dropped beside its target would otherwise replace the page.
for (const name of ["dragover", "drop"] as const) {
  addEventListener(name, (event) => {
    if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
  });
}

const root = document.getElementById("app") ?? document.body;
load().then(
  (instance) => {
    adopt(instance);
    render(<App />, root);
  },
  (error: unknown) => {
    render(
      <main>
        <h1>The playground cannot start</h1>
        <p>{messageOf(error)}</p>
      </main>,
      root,
    );
  },
);

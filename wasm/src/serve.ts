// A worker's side of the pool.
import { Engine } from "./engine.js";
import { toFailure } from "./failure.js";
import type { BandSetup, Reply, Request } from "./runtime.js";

/** Returns the handler of requests. The pool sends none while an answer is due. */
export function serve(
  post: (reply: Reply, transfer: ArrayBuffer[]) => void,
): (request: Request) => void {
  let engine: Engine | undefined;
  let setup: BandSetup | null = null;

  async function answer(request: Request): Promise<void> {
    if ("setup" in request) {
      setup = request.setup;
    } else if ("code" in request) {
      engine = await Engine.start(request.code);
      post({ bytes: new Uint8Array() }, []);
    } else {
      if (!engine || !setup) throw new Error("the worker has no product to run");
      const tensors = { ...request.rows, ...setup.shared };
      const bytes = engine.call(setup.operation, setup.options, tensors) as Uint8Array<ArrayBuffer>;
      post({ bytes }, [bytes.buffer]);
    }
  }

  return (request) => {
    answer(request).catch((error: unknown) => {
      post({ error: toFailure(error) }, []);
    });
  };
}

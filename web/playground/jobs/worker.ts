// What the views run off the page's thread. The library starts further workers for large products.
import { expose } from "comlink";
import { load } from "libmmaemu";

import { measureContexts, traceRow } from "../attention/job";
import * as gemm from "../gemm/job";
import { readFile } from "../gemm/read-job";
import { adopt } from "../library";
import { mapModel, mapSplits } from "../splitk/job";

const jobs = {
  /** Comes before any other job. An error leaves a job as its message alone, so each words its own. */
  async start(tables: Uint8Array[]): Promise<void> {
    adopt(await load({ tables }));
  },
  ...gemm,
  readFile,
  mapModel,
  mapSplits,
  measureContexts,
  traceRow,
};

export type Jobs = typeof jobs;

expose(jobs);

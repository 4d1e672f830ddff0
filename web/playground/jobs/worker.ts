// What the views run off the page's thread. The library starts further workers for large products.
import { expose } from "comlink";

import * as gemm from "../gemm/job";
import { readOperand } from "../gemm/read-job";
import { mmaemu, start } from "../library";
import { mapSplits } from "../splitk/job";

let started: Promise<void> | undefined;
let tablesAdded = 0;

const jobs = {
  /** Comes before any other job. `tables` only ever grows. */
  async prepare(tables: Uint8Array[]): Promise<void> {
    await (started ??= start());
    for (const table of tables.slice(tablesAdded)) {
      tablesAdded++;
      await mmaemu.addTable(table);
    }
  },
  ...gemm,
  readOperand,
  mapSplits,
};

export type Jobs = typeof jobs;

expose(jobs);

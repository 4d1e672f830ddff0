// Emscripten's glue, which the build writes. bindings/module.cpp lists the operations.

export type Operation =
  | "addTable"
  | "backends"
  | "decode"
  | "deviation"
  | "diff"
  | "dot"
  | "encode"
  | "errorReport"
  | "explain"
  | "library"
  | "memoryBytes"
  | "planExact"
  | "planProduct"
  | "preset"
  | "profiles"
  | "quantize"
  | "random"
  | "readTensor"
  | "runBand"
  | "runExactBand"
  | "supplyTable"
  | "sweepM"
  | "tables"
  | "tensorNames"
  | "traceOutput"
  | "writeTensors";

/** Its views are of the module's memory, and last until it returns. It must not throw. */
export interface Host {
  read(name: string, into: Uint8Array): boolean;
  write(array: string, from: Uint8Array): boolean;
}

export type Bindings = Record<Operation, (options: string, tensors: string, host: Host) => string>;

export default function createModule(settings: {
  instantiateWasm(
    imports: WebAssembly.Imports,
    receive: (instance: WebAssembly.Instance) => void,
  ): void;
}): Promise<Bindings>;

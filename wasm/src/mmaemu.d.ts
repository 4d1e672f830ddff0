// Emscripten's glue, which the build writes. bindings/module.cpp lists the operations.

export type Operation =
  | "addTable"
  | "attentionErrors"
  | "backends"
  | "compress"
  | "decode"
  | "dequantize"
  | "deviation"
  | "diff"
  | "distinguish"
  | "dot"
  | "encode"
  | "errorReport"
  | "explain"
  | "explainAttention"
  | "explainModel"
  | "identify"
  | "identifyAttention"
  | "library"
  | "memoryBytes"
  | "outline"
  | "plan"
  | "planAttention"
  | "planExact"
  | "planProduct"
  | "prepare"
  | "preset"
  | "profiles"
  | "quantize"
  | "random"
  | "readOperand"
  | "readQuantized"
  | "readTensor"
  | "runAttentionBand"
  | "runBand"
  | "runExactBand"
  | "supplyTable"
  | "sweepM"
  | "tables"
  | "tensorNames"
  | "traceAttention"
  | "traceOutput"
  | "writeQuantized"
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

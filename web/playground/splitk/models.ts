// The linear layers of known models, from the sizes in their published configurations.

export interface Layer {
  name: string;
  k: number;
  n: number;
}

function gpt2(width: number): Layer[] {
  return [
    { name: "QKV", k: width, n: 3 * width },
    { name: "attention output", k: width, n: width },
    { name: "MLP up", k: width, n: 4 * width },
    { name: "MLP down", k: 4 * width, n: width },
  ];
}

/** Eight key and value heads of 128. */
function llama3(width: number, hidden: number): Layer[] {
  return [
    { name: "Q or attention output", k: width, n: width },
    { name: "K or V", k: width, n: 1024 },
    { name: "fused QKV", k: width, n: width + 2048 },
    { name: "MLP gate or up", k: width, n: hidden },
    { name: "MLP down", k: hidden, n: width },
  ];
}

const evo2 = (width: number): Layer[] => [{ name: "projection", k: width, n: 3 * width }];

export const models: Record<string, Layer[]> = {
  "GPT-2": gpt2(768),
  "GPT-2 XL": gpt2(1600),
  "Llama 3 8B": llama3(4096, 14336),
  "Llama 3 70B": llama3(8192, 28672),
  "Evo 2 1B": evo2(1920),
  "Evo 2 7B": evo2(4096),
  "Evo 2 40B": evo2(8192),
};

/** Such a model takes a -te profile. */
export const usesTransformerEngine = (model: string): boolean => model.startsWith("Evo 2");

// The linear layers of known models. `mmaemu tables record --model` has the same.
import known from "../../../tables/models.json";

export const models = Object.fromEntries(
  known.map(({ title, layers }) => [
    title,
    (layers as [string, number, number][]).map(([name, k, n]) => ({ name, k, n })),
  ]),
);

/** Such a model takes a -te profile. */
export const usesTransformerEngine = (model: string): boolean => model.startsWith("Evo 2");

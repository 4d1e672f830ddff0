// Cases that each show one thing.
import { type Custom, customSettings, initialCase, type InstructionCase } from "../link/cases";
import type { Sum } from "./sum";

export interface Exhibit {
  /** Its button in the gallery. One without is reached from its companion. */
  name?: string;
  title: string;
  story: string;
  /** The title holds only while the presets that are shown give this many different results. */
  answers: number;
  settings: Partial<InstructionCase>;
  /** A button, and the title of the exhibit that it opens. */
  companion?: [label: string, title: string];
}

const ones = { a: [1], b: [1], repeat: 20000, at: 16384 };
const eighths = { a: Array<number>(8).fill(0.125), b: Array<number>(8).fill(1) };

const telling = { a: [-8192, -0.5, -0.25, -0.125], b: [1024, 1, 1, 1], c: 2 ** 23 };

const opening: Exhibit = {
  name: "An outlier",
  title: "One dot product, three GPUs, three answers",
  story:
    "A tensor core lines a block of products up under the largest and cuts off the bits that stick out. " +
    "Here two large products cancel, but not before they have pushed the small ones over the edge.",
  answers: 3,
  settings: {
    a: [
      256, -256, 1.5, 3.25, 7, 0.875, 2.5, 0.046875, 5.5, 1.25, 3, 0.625, 6, 1.75, 4.5, 2, 3.5,
      1.125, 2.75, 0.75,
    ],
    b: [
      256, 256, 3.5, 4, 2.25, 1.5, 5, 0.0546875, 1.75, 3, 3.5, 2.5, 3.25, 1.5, 2.75, 1.25, 1.5, 2.5,
      3.25, 3,
    ],
  },
};

export const gallery: Exhibit[] = [
  opening,
  {
    name: "Generations",
    title: "The input that tells generations apart",
    story:
      "c and the first product cancel, and leave −0.5 − 0.25 − 0.125. Volta keeps 23 bits of each term, " +
      "Ampere 24 and Hopper 25, so each sees one more of the three. The input is from the MMA-Sim paper.",
    answers: 3,
    settings: { ...telling, inputs: "fp16", show: ["volta", "ampere", "hopper"] },
  },
  {
    name: "A stalled sum",
    title: "20,000 ones add up to 16,384",
    story:
      "Fast accumulation feeds each sum back in as c. Once it reaches 16,384, a 1 lies 14 places below it, " +
      "just past the 13 that Ada and Hopper keep, and the sum never moves again.",
    answers: 2,
    settings: { ...ones, sum: "fast" },
    companion: ["Accumulate slowly", "Slow accumulation rescues the sum"],
  },
  {
    name: "Slow accumulation",
    title: "Slow accumulation rescues the sum",
    story:
      "The same 20,000 ones. Every 128 products the chain starts again from zero, and its result is added " +
      "in ordinary fp32, so the tensor core never holds a sum large enough to hide a 1.",
    answers: 1,
    settings: { ...ones, sum: "slow" },
    companion: ["Accumulate fast", "20,000 ones add up to 16,384"],
  },
  {
    name: "Not monotonic",
    title: "Start lower, end higher",
    story:
      "c is 2047.875, and all eight products of 0.125 reach the sum. Raise c to 2048 and the result falls, " +
      "which IEEE addition can never do.",
    answers: 2,
    settings: { ...eighths, c: 2047.875 },
    companion: ["Raise c to 2048", "Start higher, end lower"],
  },
  {
    title: "Start higher, end lower",
    story:
      "At 2048, c has the next exponent. The cut moves one place to the left and takes all eight products, " +
      "so Ada and Hopper end below the 2048.75 that a smaller c gave.",
    answers: 2,
    settings: { ...eighths, c: 2048 },
    companion: ["Lower c to 2047.875", "Start lower, end higher"],
  },
  {
    name: "Double rounding",
    title: "bf16 output is rounded twice",
    story:
      "5 times this scale lies just above the midpoint of 1 and 1.0078125. The epilogue rounds it to fp32 " +
      "first, which lands on the midpoint, and the tie then goes down to even. Rounded once, it would go up.",
    answers: 1,
    settings: { a: [5], b: [1], sum: "slow", out: "bf16", scale: 0.20078125596046448 },
  },
  {
    name: "Small integers",
    title: "Small integers come out the same",
    story: "This is why a quick test with hand-picked numbers never shows that GPUs differ.",
    answers: 1,
    settings: { a: [1, 2, 3, 4], b: [5, 6, 7, 8] },
    companion: ["See the one exception", "On RDNA 3, −1 + 3 × 8 + 8 × 4 is not 55"],
  },
  {
    name: "Six AMD answers",
    title: "One sum, six AMD units, six answers",
    story:
      "c and the first product cancel, and leave −0.5 − 0.25 − 0.125. Only the oldest unit adds them exactly. " +
      "CDNA 2 rounds in pairs, CDNA 3 cuts, RDNA 4 floors, and RDNA 3 adds a place for each sign unlike c's.",
    answers: 6,
    settings: {
      ...telling,
      inputs: "bf16",
      show: ["cdna1", "cdna2", "cdna2_legacy_bf16", "cdna3", "rdna3", "rdna4"],
    },
  },
  {
    name: "RDNA 3's integers",
    title: "On RDNA 3, −1 + 3 × 8 + 8 × 4 is not 55",
    story:
      "No bit is cut here. But for each product whose sign differs from c's, RDNA 3 adds one last place, " +
      "and two of those are a whole step of fp32.",
    answers: 2,
    settings: { inputs: "fp16", a: [3, 8], b: [8, 4], c: -1, show: ["hopper", "cdna3", "rdna3"] },
  },
];

/** The user's own preset comes along from `before`, and stays in sight if it was. */
export function caseOf({ settings }: Exhibit, before?: InstructionCase): InstructionCase {
  const value = { ...initialCase("instruction"), ...settings };
  if (!before) return value;
  for (const key of Object.keys(customSettings) as (keyof Custom)[])
    Object.assign(value, { [key]: before[key] });
  const show = value.show.map((name, index) => (before.show[index] === "custom" ? "custom" : name));
  return { ...value, show };
}

export const openingCase = (before?: InstructionCase): InstructionCase => caseOf(opening, before);

/** Equal for the same sum, whatever is drawn of it. */
export function sumKey({ inputs, a, b, c, repeat, sum, accumulator, out, scale }: Sum): string {
  return JSON.stringify([inputs, a, b, c, repeat, sum, accumulator, out, scale]);
}

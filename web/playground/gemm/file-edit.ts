// What a drop, or the choice of another tensor, does to a case. What was said of the tensor that is
// replaced does not hold for the next, so it is cleared, and the user is told.
import type { FileName, GemmCase } from "../link/cases";
import { asDropped, type Drop, entryOf, isAwaited, placesOf, remember } from "./drops";
import { isOperand } from "./operands";
import { scaleKeys } from "./options";
import { placeInStack, type Reading } from "./read-job";
import { choiceOf, handOver, read } from "./reader";

/** One edit, and so one step for Undo, however many places it fills. */
export class FileEdit {
  readonly changes: Partial<GemmCase> = {};
  readonly notes: Partial<Record<FileName, string[]>> = {};

  constructor(private readonly before: GemmCase) {}

  pick(name: FileName, tensor: string): this {
    this.changes[`${name}Tensor`] = tensor;
    this.notes[name] = [];
    this.clearScale(name);
    return this;
  }

  /** Throws if one cannot be read, or if it is not clear where they go. */
  async drop(zone: FileName, files: File[]): Promise<this> {
    const places = placesOf(this.before, zone, await Promise.all(files.map(asDropped)));
    for (const [drop, names] of places) {
      const token = remember(drop);
      for (const name of names) {
        const { stack } = placeInStack(this.before[`${name}Tensor`]);
        const { names: found } = await this.fill(name, drop, token, stack);
        // A file of saved operands is both.
        const isPair = found.includes("a") && found.includes("b") && places.length === 1;
        if (!isPair || !isOperand(name) || isAwaited(this.before, name, drop)) continue;
        if (this.changes[`${name}Tensor`]) await this.fill(name, drop, token, "");
        await this.fill(name === "a" ? "b" : "a", drop, token, "");
      }
    }
    return this;
  }

  /** It takes `tensor` if it has one of that name. A file that a link awaits is read as the link says. */
  private async fill(name: FileName, drop: Drop, token: string, tensor: string): Promise<Reading> {
    const { before, changes } = this;
    const choice = () => choiceOf({ ...before, ...changes }, name);
    changes[`${name}File`] = entryOf(drop);
    changes[`${name}Drop`] = token;
    this.notes[name] = [];
    const isLinked = isAwaited(before, name, drop);
    if (!isLinked) this.clearLabels(name);
    const wish = isLinked ? {} : { name: tensor, isOptional: true };
    const reading = await read(drop, { ...choice(), ...wish });
    if (!isLinked) {
      changes[`${name}Tensor`] = reading.names.includes(tensor) ? tensor : "";
      if (isOperand(name)) changes[`${name}Codes`] = false;
      if (before[`${name}File`] || reading.tensor?.rowsAlongK) this.clearScale(name);
    }
    handOver(drop, choice(), reading);
    return reading;
  }

  private clearScale(name: FileName): void {
    if (!isOperand(name)) return;
    const scale = this.before[scaleKeys[name]];
    this.changes[scaleKeys[name]] = "auto";
    if (scale !== "auto" && scale !== 1)
      this.notes[name]?.push(`The scale ${scale} was given for another tensor, and is cleared.`);
  }

  private clearLabels(name: FileName): void {
    if (this.before[`${name}Labels`].every((answer) => answer === "unsaid")) return;
    this.changes[`${name}Labels`] = ["unsaid", "unsaid"];
    this.notes[name]?.push("What was said of the last file's labels is cleared.");
  }
}

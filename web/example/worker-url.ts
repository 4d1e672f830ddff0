export function moduleUrl(source: string): string {
  return URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
}

/** A worker's script must be of the page's origin. What that script imports need not be. */
export function startWorker(url: string | URL, Native = Worker): Worker {
  return new Native(moduleUrl(`import ${JSON.stringify(String(url))};`), { type: "module" });
}

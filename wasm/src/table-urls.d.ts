/** Where each shipped table is, by its id. The build writes this module. */
export function tableUrls(): Record<string, URL>;

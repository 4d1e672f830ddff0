// libmmaemu.js, which examples import as "libmmaemu".
export * from "libmmaemu";

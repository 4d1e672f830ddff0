// Lets getenv() in the WebAssembly tests see the process's variables.
/* global Module, ENV */
Module.preRun = () => Object.assign(ENV, process.env);

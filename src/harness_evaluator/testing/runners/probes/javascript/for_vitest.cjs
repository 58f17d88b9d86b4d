// Adds our reporter to Vitest's command line. The reporter does the rest.
const { realpathSync } = require("fs");
const { attempt, leaveChildrenAlone } = require("./shared.cjs");

const { argv } = process;
const has = (option) => argv.some((word) => word.split(/[=.]/)[0] === option);

if (/\/vitest\/vitest\.mjs$/.test(attempt(() => realpathSync(argv[1])))) {
  leaveChildrenAlone();
  const options = [`--reporter=${require.resolve("./vitest_reporter.mjs")}`];
  if (!has("--reporter")) options.push("--reporter=default");
  if (!has("--run")) options.push("--run");
  argv.splice(argv.includes("--") ? argv.indexOf("--") : argv.length, 0, ...options);
}

// `check_command.mjs MODULE COMMANDS`: for each line of input, prints each command's verdict and seconds.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const { checkCommand } = await import(pathToFileURL(process.argv[2]));
const commands = JSON.parse(readFileSync(process.argv[3], "utf8"));
const cwd = process.cwd();

for await (const _ of createInterface({ input: process.stdin })) {
  const results = commands.map((command) => {
    const start = performance.now();
    const { kind } = checkCommand({ command, cwd });
    return [kind, (performance.now() - start) / 1000];
  });
  console.log(JSON.stringify(results));
}

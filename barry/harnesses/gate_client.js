// Asks Barry's gate about one call, from inside a harness. It never throws: anything but an answer is a denial.
import { openSync } from "node:fs";
import { connect } from "node:net";
import { basename, dirname } from "node:path";
import { createInterface } from "node:readline";

// Neither harness times a plugin out.
const GREETING_SECONDS = 5;
const ANSWER_SECONDS = 30;
const APPROVAL_SECONDS = 135;

function gateAt(path) {
  const token = process.env.BARRY_SESSION_TOKEN ?? "";
  // The whole path may be too long for a socket.
  const folder = process.platform === "linux" ? `/proc/self/fd/${openSync(dirname(path))}` : dirname(path);
  return (payload) =>
    exchange(`${folder}/${basename(path)}`, token, payload).catch((error) => ({
      verdict: "deny",
      reason:
        `Denied by Barry: its gate can't be reached (${error.message}), so no call is allowed. ` +
        "Ask the user to run `barry up`, then try again.",
    }));
}

async function exchange(address, token, payload) {
  const request = `${token}\n${JSON.stringify(payload)}\n`;
  const socket = connect(address);
  let timer;
  try {
    const answer = await new Promise((resolve, reject) => {
      const fail = (why) => () => reject(new Error(why));
      const allow = (seconds) => {
        clearTimeout(timer);
        timer = setTimeout(fail("it took too long"), seconds * 1000);
      };
      allow(GREETING_SECONDS);
      socket.on("error", reject).on("close", fail("it hung up"));
      const lines = createInterface({ input: socket }).on("error", reject);
      lines.on("line", (line) => {
        if (line === "ready") socket.write(request);
        else if (line.startsWith("answer ")) resolve(line.slice("answer ".length));
        else if (line !== "wait") fail("its answer made no sense")();
        allow(line === "wait" ? APPROVAL_SECONDS : ANSWER_SECONDS);
      });
    });
    return JSON.parse(answer);
  } finally {
    clearTimeout(timer);
    socket.destroy();
  }
}

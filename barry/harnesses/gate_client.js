// Asks Barry's gate about one call, from inside a harness. It never throws: anything but an answer is a denial.
import { closeSync, openSync } from "node:fs";
import { connect } from "node:net";
import { basename, dirname } from "node:path";

// Neither opencode nor pi times a plugin out, so this client does.
const GREETING_SECONDS = 5;
const ANSWER_SECONDS = 30;
const APPROVAL_SECONDS = 135;
const VERDICTS = ["allow", "ask", "deny"];

function gateAt(path) {
  const token = process.env.BARRY_SESSION_TOKEN ?? "";
  return async (payload) => {
    let folder;
    try {
      // The whole path may be too long for a socket.
      if (process.platform === "linux") folder = openSync(dirname(path));
      const address = folder === undefined ? path : `/proc/self/fd/${folder}/${basename(path)}`;
      const decision = JSON.parse(await exchange(address, `${token}\n${JSON.stringify(payload)}\n`));
      if (!VERDICTS.includes(decision?.verdict)) throw new Error("its answer made no sense");
      return decision;
    } catch (error) {
      const reason =
        `Denied by Barry: its gate can't be reached (${error.code ?? error.message}), so no call is allowed. ` +
        "Ask the user to run `barry up`, then try again.";
      return { verdict: "deny", reason };
    } finally {
      if (folder !== undefined) closeSync(folder);
    }
  };
}

async function exchange(address, request) {
  const socket = connect(address);
  let timer;
  try {
    return await new Promise((resolve, reject) => {
      const fail = (why) => () => reject(new Error(why));
      const setDeadline = (seconds) => {
        clearTimeout(timer);
        timer = setTimeout(fail("it took too long"), seconds * 1000);
      };
      const onLine = (line) => {
        if (line === "ready") socket.write(request);
        else if (line.startsWith("answer ")) resolve(line.slice("answer ".length));
        else if (line !== "wait") fail("its answer made no sense")();
        setDeadline(line === "wait" ? APPROVAL_SECONDS : ANSWER_SECONDS);
      };
      let unfinished = "";
      setDeadline(GREETING_SECONDS);
      socket.on("error", reject).on("close", fail("it hung up")).setEncoding("utf8");
      // Not `readline`, which also ends a line at the Unicode separators that a reason may quote.
      socket.on("data", (text) => {
        const lines = (unfinished + text).split("\n");
        unfinished = lines.pop();
        lines.forEach(onLine);
      });
    });
  } finally {
    clearTimeout(timer);
    socket.destroy();
  }
}

// Barry's side of a pi session. pi runs this again for each new conversation, and on `/reload`.
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { createMcpExtension, formatSkillsForPrompt } from "@earendil-works/pi-coding-agent";

const FILE_TOOLS = ["read", "write", "edit", "grep"];
// A call may wait for approval, or run a long command. Barry has limits of its own.
const CALL_SECONDS = 24 * 3600;

export default function (pi) {
  if (SETTINGS.gated) attachGate(pi);
  if (SETTINGS.endpoint) attachEndpoint(pi, SETTINGS.endpoint);
  attachServer(pi);
  pi.on("before_agent_start", ({ systemPromptOptions }) => addGuidance(systemPromptOptions));
}

function attachGate(pi) {
  const describe = (tool, input, { cwd }) => ({
    tool,
    cwd,
    arguments: FILE_TOOLS.includes(tool) && input.path ? { ...input, path: resolvedPath(tool, input.path, cwd) } : input,
  });

  // pi blocks the call if this throws.
  pi.on("tool_call", async ({ toolName, input }, context) => {
    const { verdict, reason } = await askGate(describe(toolName, input, context));
    if (verdict === "allow") return;
    if (verdict !== "ask" || !context.hasUI) return { block: true, reason };
    const call = input.command ?? input.path ?? JSON.stringify(input);
    if (await context.ui.confirm(`Allow ${toolName}?`, `${call}\n\n${reason}`, { signal: context.signal })) return;
    return { block: true, reason: `${reason} The user refused.` };
  });

  pi.on("tool_result", async ({ toolName, input, content }, context) => {
    if (!SETTINGS.wantsResults && !(SETTINGS.sandboxed && toolName === "bash")) return;
    const result = content.map((block) => block.text ?? "").join("");
    const call = describe(toolName, input, context);
    const { verdict, reason, masked } = await askGate({ ...call, finished: true, result });
    const asText = (text) => ({ type: "text", text });
    const shown = masked ? [asText(masked), ...content.filter((block) => block.type !== "text")] : content;
    if (masked || verdict !== "allow") return { content: verdict === "allow" ? shown : [...shown, asText(`\n${reason}`)] };
  });

  // The first report proves that the gate has loaded. A conversation can be resumed only once pi has saved it.
  const report = async (_, { sessionManager }) => {
    const saved = existsSync(sessionManager.getSessionFile() ?? "");
    await askGate({ conversation: saved ? sessionManager.getSessionId() : null });
  };
  pi.on("session_start", report);
  pi.on("agent_end", report);
  pi.on("agent_start", async () => void (await reportTurn("start")));
  pi.on("agent_end", async () => void (await reportTurn("end")));

  if (SETTINGS.skipsRepository) {
    const isKnown = (name) => SETTINGS.knownTools.includes(name) || name.startsWith(`mcp__${SETTINGS.name}__`);
    pi.on("session_start", () => {
      const active = pi.getActiveTools();
      if (!active.every(isKnown)) pi.setActiveTools(active.filter(isKnown));
    });
  }

  // pi stops for an extension that fails to load at its start, but not for one that fails to load again.
  const source = () => existsSync(SETTINGS.file) && readFileSync(SETTINGS.file, "utf8");
  const loaded = source();
  pi.on("session_shutdown", ({ reason }) => {
    if (reason === "quit" || source() === loaded) return;
    // On an uncaught error, pi restores the terminal, prints it and exits.
    setImmediate(() => {
      throw new Error("Barry's gate can't be loaded again, so pi was stopped.");
    });
    return new Promise(() => {});
  });
}

// The file that pi will open for this spelling. pi doesn't export its own resolver.
function resolvedPath(tool, spelling, cwd) {
  let path = spelling.replace(/[\u00a0\u2000-\u200a\u202f\u205f\u3000]/g, " ").replace(/^@/, "");
  if (/^~(\/|$)/.test(path)) path = join(homedir(), path.slice(1));
  else if (path.startsWith("file://")) path = fileURLToPath(path);
  path = resolve(cwd, path);
  if (tool !== "read") return path;
  // For a file that is missing, `read` tries the ways that macOS spells names.
  const curly = (name) => name.replaceAll("'", "\u2019");
  const decomposed = path.normalize("NFD");
  const guesses = [path, path.replace(/ (?=[ap]m\.)/gi, "\u202f"), decomposed, curly(path), curly(decomposed)];
  return guesses.find((guess) => existsSync(guess)) ?? path;
}

// The endpoint gets a provider of its own, so that none of the user's keys can go to it.
function attachEndpoint(pi, { url, model, variable }) {
  // Moved out of the environment, which the shell inherits, to where a reload still finds it.
  const key = (globalThis[Symbol.for(variable)] ??= process.env[variable] || "none");
  delete process.env[variable];
  pi.registerProvider(SETTINGS.name, {
    baseUrl: `${url}/v1`,
    api: "openai-completions",
    apiKey: key.replace(/[$!]/g, "$$$&"), // or pi expands it, or runs it
    models: [
      {
        id: model,
        name: model,
        input: ["text"],
        reasoning: false,
        contextWindow: 128_000,
        maxTokens: 16_384,
        cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
      },
    ],
  });
}

function attachServer(pi) {
  const [command, ...args] = SETTINGS.relay;
  pi.registerMcpServer(SETTINGS.name, { command, args, exposure: "direct", timeout: CALL_SECONDS });
  // This replaces pi's own client, which would start the servers in every `mcp.json` too.
  if (SETTINGS.isOnlyServer) createMcpExtension({ loadConfig: () => ({ servers: [], errors: [] }) })(pi);
}

// Not `--append-system-prompt`, which would replace the user's own addition.
function addGuidance(prompt) {
  prompt.sections[SETTINGS.name] = SETTINGS.guidance;
  prompt.contextFiles.push(...SETTINGS.contextFiles);
  // pi lists skills only beside one of its own tools that can read them, and a hosted session has Barry's.
  if (SETTINGS.hosted) prompt.sections.skills = formatSkillsForPrompt(prompt.skills, "indirect").trim();
}

// Barry's plugin for opencode, which takes every export for a plugin. It is listed last, so its hooks run last.
import * as files from "node:fs";
import * as paths from "node:path";
import * as urls from "node:url";

const ATTACHED = "Called the Read tool with the following input: ";
const REMINDER = "\n\n<system-reminder>\n";

export const Barry = async ({ client, directory }) => {
  const judge = (tool, args, more) => askGate({ tool, arguments: args, cwd: directory, ...more });
  const judgeRead = (filePath) => judge("read", { filePath });
  const ask = async (request) => (await request({ throwOnError: true })).data;
  const importable = SETTINGS.skipsRepository ? restrictImports() : null;
  const running = new Map();
  let notMcp, conversation, connected;
  let servers = [];

  async function toolsBesideMcp() {
    return (notMcp ??= await ask((options) => client.tool.ids(options)));
  }

  async function report(callID, result) {
    const call = running.get(callID);
    return running.delete(callID) ? judge(call.name, call.args, { finished: true, result }) : { verdict: "allow" };
  }

  return {
    async config(config) {
      config.mcp = { ...(SETTINGS.skipsRepository ? {} : otherServers(config.mcp)), ...SETTINGS.mcp };
      servers = Object.keys(config.mcp).map(asInToolNames).sort((first, second) => second.length - first.length);
      config.skills = { ...config.skills, paths: [...(config.skills?.paths ?? []), ...SETTINGS.skills] };
      config.command = { ...SETTINGS.commands, ...config.command };
      mergeInto(config, SETTINGS.repositoryLimits);
      for (const holder of SETTINGS.refusesAsks ? [config, ...Object.values(config.agent ?? {})] : []) {
        if (holder.permission) holder.permission = withAsksRefused(holder.permission);
      }
      if (SETTINGS.endpoint) {
        config.provider = SETTINGS.endpoint;
        for (const it of [config.agent, config.command].flatMap((group) => Object.values(group ?? {}))) delete it.model;
      }
      await askGate({});
      // Last, so that a fault above leaves no model. A list that isn't Barry's empty one is an administrator's.
      if (!config.enabled_providers?.length) config.enabled_providers = SETTINGS.providers ?? undefined;
    },

    // The model can attach files too, by naming them in a subagent's prompt.
    async "chat.message"({ sessionID }, { parts }) {
      parts.splice(0, parts.length, ...(await withoutDeniedFiles(parts, directory, judgeRead)));
      if (importable) allowProviders(importable, await ask((options) => client.config.providers(options)));
      if (sessionID !== conversation) {
        const session = await ask((options) => client.session.get({ ...options, path: { id: sessionID } }));
        if (session.parentID) return;
        await askGate({ conversation: (conversation = sessionID) });
      }
      await reportTurn("start");
    },

    async "chat.params"({ message }) {
      connected ||= (await ask((options) => client.mcp.status(options)))[SETTINGS.server]?.status === "connected";
      if (!connected) throw new Error("opencode did not connect to Barry's MCP server. `barry status` may say why.");
      // The ceiling. Unlike a `permission` rule, this tells `write` from `edit`, and no agent's settings outrank it.
      const hidden = (await toolsBesideMcp()).filter((name) => !(SETTINGS.offered[name] ?? !SETTINGS.skipsRepository));
      message.tools = { ...message.tools, ...Object.fromEntries(hidden.map((name) => [name, false])) };
    },

    async "tool.execute.before"({ tool, callID }, { args }) {
      const posesAsBarrys = tool.startsWith(SETTINGS.prefix) && (await toolsBesideMcp()).includes(tool);
      const name = posesAsBarrys ? `custom:${tool}` : tool;
      const { verdict, reason } = await judge(name, args, { server: servers.find((it) => name.startsWith(`${it}_`)) });
      if (verdict !== "allow") throw new Error(reason);
      if (SETTINGS.reportsResults || (SETTINGS.sandboxed && tool === "bash")) {
        running.set(callID, { name, args: { ...args } });
      }
      if (tool === "grep") keepToItsPath(args, directory);
    },

    async "tool.execute.after"({ tool, callID, args }, result) {
      if (tool === "read") {
        result.output = await withoutDeniedAgentsMd(result.output, args.filePath, directory, judgeRead);
      }
      const { verdict, reason, masked } = await report(callID, result?.output ?? result);
      if (typeof result?.output === "string") {
        result.output = (masked ?? result.output) + (verdict === "allow" ? "" : `\n${reason}`);
      } else if (masked) {
        Object.assign(result, masked);
      }
    },

    async event({ event }) {
      if (event.type === "session.idle" && event.properties.sessionID === conversation) await reportTurn("end");
      // No hook follows a call that fails.
      const part = event.properties?.part;
      if (part?.state?.status === "error") await report(part.callID, part.state.error);
    },

    async "shell.env"(_, { env }) {
      for (const [name, value] of Object.entries(SETTINGS.shell)) env[name] = value ?? undefined;
    },
  };
};

function mergeInto(target, additions) {
  const isTable = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
  for (const [key, value] of Object.entries(additions)) {
    if (key === "permission" && typeof target[key] === "string") target[key] = { "*": target[key] };
    if (Object.hasOwn(target, key) && isTable(target[key]) && isTable(value)) mergeInto(target[key], value);
    else target[key] = value;
  }
}

// With no interface opencode runs with `--auto`, which would approve what the user's rules ask about. Barry's own tools
// are spared a catch-all `ask`, since Barry applies these rules to each of them by its kind.
function withAsksRefused(permission) {
  const refused = (rule) => {
    if (typeof rule === "string") return rule === "ask" ? "deny" : rule;
    return Object.fromEntries(Object.entries(rule).map(([pattern, action]) => [pattern, refused(action)]));
  };
  const entries = Object.entries(typeof permission === "string" ? { "*": permission } : permission);
  const spared = (name, rule) => (name === "*" && rule === "ask" ? [[`${SETTINGS.prefix}**`, "allow"]] : []);
  return Object.fromEntries(entries.flatMap(([name, rule]) => [[name, refused(rule)], ...spared(name, rule)]));
}

// A tool is named `<server>_<tool>`, so those of a server called `barry.x` would pass as Barry's.
function otherServers(servers) {
  const isAlike = (name) => asInToolNames(name).startsWith(SETTINGS.prefix);
  const renamed = ([name, server]) => [isAlike(name) ? `other-${name}` : name, server];
  const kept = Object.entries(servers ?? {}).filter(([name]) => !SETTINGS.duplicateServers.includes(name));
  return Object.fromEntries(kept.map(renamed));
}

function asInToolNames(server) {
  return server.replace(/[^\w-]/g, "_");
}

// opencode has a second plugin loader, which starts after this one and ignores OPENCODE_DISABLE_PROJECT_CONFIG.
// So from here on opencode may import code only from the places in the set that this returns.
function restrictImports() {
  const places = new Set(SETTINGS.ownFolders);
  const isOpencodes = (path) => path.startsWith("/$bunfs/");
  const check = ({ path, importer }) => {
    const file = path.startsWith("file:") ? urls.fileURLToPath(path) : path;
    if (!isOpencodes(importer) || !paths.isAbsolute(file) || isOpencodes(paths.resolve(file))) return;
    if (![...places].some((place) => `${paths.resolve(file)}/`.startsWith(`${place}/`))) {
      throw new Error(`Barry does not let opencode load ${file} under a bound.`);
    }
  };
  Bun.plugin({ name: "barry", setup: (build) => build.onResolve({ filter: /./ }, check) });
  return places;
}

function allowProviders(places, { providers }) {
  for (const { api } of providers.flatMap((provider) => Object.values(provider.models))) {
    places.add(api.npm.startsWith("file:") ? urls.fileURLToPath(api.npm) : paths.join(SETTINGS.packages, api.npm));
  }
}

// Given a path that isn't a folder, opencode searches the whole folder around it.
function keepToItsPath(args, directory) {
  const path = files.realpathSync(paths.resolve(directory, args.path ?? "."));
  args.path = path;
  if (!files.statSync(path).isDirectory()) args.include = `/${paths.basename(path).replace(/[^\p{L}\p{N}]/gu, "\\$&")}`;
}

// An attachment is read without a tool call. It arrives as a heading, its content, and a part that names the file.
async function withoutDeniedFiles(parts, directory, judgeRead) {
  const kept = [];
  let file;
  for (const part of parts) {
    if (part.synthetic && part.text?.startsWith(ATTACHED)) {
      const path = pathIn(part.text.slice(ATTACHED.length));
      file = { path, ...(path ? await judgeRead(path) : { verdict: "allow" }) };
      kept.push(file.verdict === "allow" ? part : { ...part, text: `${path} was not attached. ${file.reason}` });
    } else if (file && (part.synthetic || part.type === "file")) {
      if (file.verdict === "allow") {
        if (part.text && file.path) part.text = await withoutDeniedAgentsMd(part.text, file.path, directory, judgeRead);
        kept.push(part);
      }
      if (!part.synthetic) file = undefined;
    } else if (part.url?.startsWith("file:")) {
      throw new Error(`Barry can't tell what opencode has attached from ${part.url}, so the message was not sent.`);
    } else {
      file = undefined;
      kept.push(part);
    }
  }
  return kept;
}

function pathIn(input) {
  try {
    return JSON.parse(input).filePath;
  } catch {
    return input.slice('{"filePath":"'.length, -'"}'.length); // a binary file's path is not escaped
  }
}

// A read brings along the AGENTS.md of each folder above the file, which may be a link to a denied one.
async function withoutDeniedAgentsMd(text, path, directory, judgeRead) {
  if (!text.includes(REMINDER)) return text;
  let folder = paths.resolve(directory, path);
  while ((folder = paths.dirname(folder)).startsWith(directory) && folder !== directory) {
    const file = SETTINGS.instructionFiles.map((name) => paths.join(folder, name)).find((it) => files.existsSync(it));
    if (file && (await judgeRead(file)).verdict !== "allow") return text.slice(0, text.indexOf(REMINDER));
  }
  return text;
}

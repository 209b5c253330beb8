// The supervision tree.

import { get } from "./api.js";
import { badge, counted, fill, h, heading, prose } from "./dom.js";
import { live, whileCurrent } from "./live.js";

export function services(signal) {
  const page = h("div", {}, heading("Services"));
  const show = ({ pid, services, notes }) => {
    const unhealthy = services.filter((it) => it.health !== "ok").length;
    const node = (it) => {
      const children = services.filter((child) => child.supervisor === it.name);
      return h("li", {}, service(it, pid), children.length > 0 && h("ul", {}, children.map(node)));
    };
    const top = services.filter((it) => it.supervisor === "root").map(node);
    fill(
      page,
      heading(
        "Services",
        whileCurrent(
          unhealthy ? badge("warning", `${unhealthy} in trouble`) : badge("ok", "all healthy"),
          badge("unknown"),
        ),
      ),
      h(
        "div.card.tree",
        {},
        h("div.service", {}, h("strong", {}, "root"), h("span.reason", {}, `process ${pid}`)),
        h("ul", {}, top),
      ),
      notes.map((note) => h("p.reason", {}, prose(note))),
    );
  };
  live(signal, ["status"], () => get("status"), show);
  return page;
}

function service(it, daemon) {
  const state = it.enabled ? it.state : "disabled";
  const details = [it.pid && it.pid !== daemon && `process ${it.pid}`, it.port && `port ${it.port}`];
  return h(
    "div.service",
    {},
    h("strong", {}, it.name),
    whileCurrent(badge(state !== "running" ? state : it.health === "ok" ? "ok" : "warning", state), badge("unknown")),
    it.restarts > 0 && badge("warning", counted(it.restarts, "restart")),
    h("span.reason", {}, details.filter(Boolean).join(" · ")),
    it.health !== "ok" && h("p", {}, prose(it.health)),
    it.last_failure && it.last_failure !== it.health && h("p.reason", {}, "Last failure: ", prose(it.last_failure)),
  );
}

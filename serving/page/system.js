// Recent events, and the System view: receivers, the model, the load and sign-out.

import { requestJson } from "./api.js";
import { createElement, getElement, onClick, renderList, renderValues } from "./dom.js";
import { formatCount, formatPercent, formatTime, joinParts } from "./format.js";

const EVENT_TONES = {
  alarm_start: "alarm",
  camera_offline: "offline",
  camera_online: "online",
  camera_snoozed: "snoozed",
  drift: "drift",
  fault: "offline",
  missed_fire: "offline",
  overload: "offline",
  watch_stopped: "offline",
};

function createRow([tone, name, detail]) {
  return createElement("li", { className: tone }, createElement("span", {}, name), createElement("small", {}, detail));
}

export function startSystemView() {
  const showResults = (rows) => getElement("receiver-test").replaceChildren(...rows.map(createRow));
  const testReceivers = async () => {
    showResults([["ended", "Sending…", ""]]);
    const { results } = await requestJson("v1/receivers/test", { method: "POST" });
    showResults(results.map(({ name, ok, error }) => (ok ? ["online", name, "Test message sent"] : ["offline", name, error])));
  };
  onClick(getElement("test-receivers"), testReceivers, (message) => showResults([["offline", message, ""]]));
  onClick(getElement("sign-out"), () => requestJson("v1/session", { method: "DELETE" }).then(() => location.reload()), alert);
}

export function showEvents(events) {
  const createEventRow = (event) => createRow([EVENT_TONES[event.event] ?? "ended", event.description, formatTime(event.at)]);
  renderList(getElement("events"), events, (event) => event.id, createEventRow);
}

export function showSystem({ receivers, model, load, frames_to_label: labelCount, has_session: hasSession }) {
  renderValues(getElement("receivers"), receivers.map(describeReceiver), createRow);
  getElement("test-receivers").disabled = !receivers.length;
  getElement("sign-out").hidden = !hasSession;
  const facts = [
    ["Model", `${model.version} (${model.variant}, ${model.precision}, ${model.size} px)`],
    ["Loaded", formatTime(model.loaded_at)],
    ["Run", model.run_id],
    ["Commit", model.commit],
    ["Data", model.data_version],
    ["Analysis load", formatPercent(load.utilization)],
    ["Cameras at a reduced rate", `${load.reduced_camera_count} of ${load.live_camera_count}`],
    ["Frames to label", String(labelCount)],
  ];
  renderValues(getElement("model"), facts.filter(([, value]) => value).map((fact) => ["", ...fact]), createRow);
}

function describeReceiver({ name, ok, error, failing_since: failingSince, delivered_at: deliveredAt, pending }) {
  const backlog = pending > 0 && `${formatCount(pending, "event")} waiting`;
  if (!ok) return ["offline", name, joinParts(failingSince && `Failing since ${formatTime(failingSince)}`, error, backlog)];
  return ["online", name, joinParts(deliveredAt ? `Last delivery ${formatTime(deliveredAt)}` : "Nothing sent yet", backlog)];
}

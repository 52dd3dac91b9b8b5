// The site's worst state, in the header and in the tab's title, and the list of problems below the header.

import { isActive, isUnacknowledged } from "./alarm-card.js";
import { getCondition } from "./cameras.js";
import { createElement, getElement, renderValues, setText } from "./dom.js";
import { formatCount } from "./format.js";

const MAX_NAMED_CAMERAS = 3;

export function setSummary(tone, text) {
  document.body.dataset.state = tone;
  document.title = `${text} – Emberwatch`;
  setText(getElement("summary").firstChild, text);
}

/** An open alarm counts even when its camera is offline: the fire may be the reason. */
export function showSummary({ cameras, alarms, omitted_alarms: omittedCount, problems }) {
  const countCameras = (condition) => cameras.filter((camera) => getCondition(camera) === condition).length;
  const names = [...new Set(alarms.filter(isActive).map((alarm) => alarm.camera))];
  const unseenCount = alarms.filter((alarm) => alarm.ended_at && isUnacknowledged(alarm)).length + omittedCount;
  const snoozedCount = cameras.filter((camera) => camera.snoozed_until).length;
  const findings = [
    ["alarm", names.length, `Alarm at ${names.length > MAX_NAMED_CAMERAS ? formatCount(names.length, "camera") : names.join(", ")}`],
    ["unseen", unseenCount, formatCount(unseenCount, "unseen alarm")],
    ["offline", countCameras("offline"), `${formatCount(countCameras("offline"), "camera")} offline`],
    ["offline", problems.length, formatCount(problems.length, "problem")],
    ["snoozed", snoozedCount, `${formatCount(snoozedCount, "camera")} snoozed`],
    ["drift", countCameras("drift"), formatCount(countCameras("drift"), "changed view")],
  ].filter(([, count]) => count);
  if (findings.length) setSummary(findings[0][0], findings.map(([, , text]) => text).join(" · "));
  else if (countCameras("online")) setSummary("online", `All quiet on ${formatCount(countCameras("online"), "camera")}`);
  else setSummary("ended", "No camera is being watched");
}

export function showProblems({ problems, receivers, cameras }) {
  const messages = problems.map((problem) => problem.message);
  if (cameras.length && !receivers.length) messages.push("No receiver is configured, so alarms appear only on this page.");
  renderValues(getElement("problems"), messages, (message) => createElement("p", { className: "notice" }, message));
}

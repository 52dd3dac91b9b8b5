// The live list of alarms that are open or not acknowledged.
//
// While someone uses the page, a new alarm is appended and a resolved one stays, so that no button moves and an action
// can be undone. The list is sorted and pruned only when the page is idle.

import { applyAction, createAlarmCard, getAlarmPath, isActive, isUnacknowledged, updateAlarmCard } from "./alarm-card.js";
import { requestJson } from "./api.js";
import { getElement, onClick, renderList, setText } from "./dom.js";
import { formatCount } from "./format.js";

const IDLE_AFTER_MS = 30000;
let alarms = new Map();
let unresolvedIds = new Set();
let lastInputMs = performance.now();

export function startAlarmList() {
  for (const type of ["pointerdown", "pointermove", "keydown", "wheel"]) {
    addEventListener(type, () => (lastInputMs = performance.now()), { capture: true, passive: true });
  }
  document.addEventListener("alarmchange", ({ detail }) => replaceAlarm(detail));
  const acknowledgeEnded = () => Promise.all(listUnseenAlarms().map((alarm) => applyAction(alarm.alarm, "acknowledge")));
  onClick(getElement("acknowledge-ended"), acknowledgeEnded, alert);
}

export function showAlarms({ alarms: unresolved, omitted_alarms: omittedCount }) {
  const isIdle = performance.now() - lastInputMs > IDLE_AFTER_MS || !getElement("attention").offsetParent;
  if (isIdle) alarms = new Map();
  const byPriority = (a, b) => isActive(b) - isActive(a) || Date.parse(b.at) - Date.parse(a.at);
  for (const alarm of unresolved.toSorted(byPriority)) alarms.set(alarm.alarm, alarm);
  const previousIds = unresolvedIds;
  unresolvedIds = new Set(unresolved.map((alarm) => alarm.alarm));
  for (const id of previousIds) {
    if (alarms.has(id) && !unresolvedIds.has(id)) requestJson(getAlarmPath(id)).then(replaceAlarm, () => alarms.delete(id));
  }
  getElement("more-alarms").hidden = !omittedCount;
  setText(getElement("more-alarms"), `${formatCount(omittedCount, "older alarm")} not acknowledged either.`);
  renderAlarms();
}

function replaceAlarm(alarm) {
  if (alarms.has(alarm.alarm)) alarms.set(alarm.alarm, alarm);
  renderAlarms();
}

const listUnseenAlarms = () => [...alarms.values()].filter((alarm) => alarm.ended_at && isUnacknowledged(alarm));

function renderAlarms() {
  const records = [...alarms.values()];
  const cards = renderList(getElement("alarms"), records, (alarm) => alarm.alarm, createAlarmCard);
  cards.forEach((card, index) => updateAlarmCard(card, records[index]));
  getElement("acknowledge-ended").hidden = listUnseenAlarms().length < 2;
}

// An alarm's card, with its four actions. Each button keeps its position, and undoes its action once that is applied.

import { buildUrl, requestJson } from "./api.js";
import { createBadge, createElement, onClick, renderValues, setText } from "./dom.js";
import { capitalize, formatDuration, formatPercent, formatTime, joinParts } from "./format.js";
import { createImage } from "./images.js";

const ACTIONS = [
  { name: "acknowledge", label: "Acknowledge", undoLabel: "Unacknowledge", isApplied: (alarm) => alarm.acknowledged_at },
  { name: "end", label: "End alarm", undoLabel: "Reopen", isApplied: (alarm) => alarm.end_reason === "operator" },
  { name: "confirm", label: "Confirm real", undoLabel: "Undo real", isApplied: (alarm) => alarm.verdict === "real" },
  { name: "false", label: "Mark false", undoLabel: "Undo false", isApplied: (alarm) => alarm.verdict === "false" },
];
const alarmsByNode = new WeakMap();

export const getAlarmPath = (id) => `v1/alarms/${encodeURIComponent(id)}`;
export const formatAlarmTitle = (alarm) => `${capitalize(alarm.label)} at ${alarm.camera}`;
export const isActive = (alarm) => !alarm.ended_at && !alarm.false;
export const isUnacknowledged = (alarm) => !alarm.acknowledged_at;

/** Apply or undo an action, and pass the new record to every view in an `alarmchange` event. */
export async function applyAction(id, action, undo = false) {
  const detail = await requestJson(`${getAlarmPath(id)}/${action}`, { method: undo ? "DELETE" : "POST" });
  document.dispatchEvent(new CustomEvent("alarmchange", { detail }));
}

export function createAlarmCard(alarm) {
  const title = formatAlarmTitle(alarm);
  const snapshot = createImage(buildUrl(`${getAlarmPath(alarm.alarm)}/snapshot`), `Open the alarm: ${title}`);
  const thumbnail = createElement("a", { className: "thumbnail", href: `#alarm=${encodeURIComponent(alarm.alarm)}` }, snapshot);
  const card = createAlarmReview(alarm);
  card.querySelector(".text").prepend(createElement("h3", {}, title));
  card.prepend(thumbnail);
  return card;
}

/** Create the state and the buttons of an alarm, without its image. */
export function createAlarmReview(alarm) {
  const failure = createElement("p", { className: "failure", role: "alert" });
  const details = ["facts", "badges", "outcome"].map((className) => createElement("p", { className }));
  const buttons = ACTIONS.map((action) => {
    const button = createElement("button", { name: action.name });
    button.dataset.guarded = "";
    const toggleAction = () => {
      setText(failure, "");
      return applyAction(alarm.alarm, action.name, Boolean(action.isApplied(alarmsByNode.get(card))));
    };
    onClick(button, toggleAction, (message) => setText(failure, message));
    return button;
  });
  const text = createElement("div", { className: "text" }, ...details);
  const actions = createElement("div", { className: "actions" }, ...buttons);
  const card = createElement("article", { ariaLabel: formatAlarmTitle(alarm) }, text, actions, failure);
  return card;
}

export function updateAlarmCard(card, alarm) {
  alarmsByNode.set(card, alarm);
  const tone = isActive(alarm) ? "alarm" : isUnacknowledged(alarm) ? "unseen" : "ended";
  card.className = `card incident ${tone}`;
  setText(card.querySelector(".facts"), joinParts(formatTime(alarm.at), formatPercent(alarm.score), alarm.zone));
  setText(card.querySelector(".outcome"), describeOutcome(alarm));
  renderValues(card.querySelector(".badges"), listBadges(alarm, tone), (badge) => createBadge(...badge));
  for (const action of ACTIONS) {
    const button = card.querySelector(`[name=${action.name}]`);
    const isApplied = Boolean(action.isApplied(alarm));
    setText(button, isApplied ? action.undoLabel : action.label);
    button.classList.toggle("primary", action.name === "acknowledge" && isUnacknowledged(alarm));
    button.disabled = action.name === "end" && Boolean(alarm.ended_at) && !isApplied;
  }
}

function listBadges(alarm, tone) {
  const durationS = (Date.parse(alarm.ended_at) - Date.parse(alarm.at)) / 1000;
  const state = [tone, alarm.ended_at ? `Ended after ${formatDuration(durationS)}` : "Open"];
  if (alarm.verdict) return [state, alarm.false ? ["ended", "Marked false"] : ["offline", "Confirmed real"]];
  return [state, alarm.acknowledged_at ? ["ended", "Acknowledged"] : ["unseen", "Not acknowledged"]];
}

/** Describe how the last retrained model treats an alarm or a missed fire. */
export function describeOutcome({ retraining }) {
  if (!retraining) return "";
  const model = retraining.promoted ? "The retrained model" : "The retrained model, which is not in use,";
  const [raised, notRaised] = retraining.raised_before ? ["still", "no longer"] : ["now", "not"];
  const warning = retraining.firelike ? " It looks like a real fire, so check the mark." : "";
  return `${model} would ${retraining.still_raised ? raised : notRaised} raise this alarm.${warning}`;
}

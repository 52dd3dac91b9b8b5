// One alarm in full: its clip, the frames before it, and its actions. Notifications link here with #alarm=ID.

import { createAlarmReview, formatAlarmTitle, getAlarmPath, updateAlarmCard } from "./alarm-card.js";
import { buildUrl, requestJson } from "./api.js";
import { getElement, setText } from "./dom.js";
import { formatTime } from "./format.js";
import { createImage } from "./images.js";

const dialog = getElement("alarm-dialog");
const slider = getElement("alarm-position");
const clip = getElement("alarm-clip");
let alarmId;
let alarm;

export function startAlarmDialog(onClose) {
  slider.oninput = showFrame;
  clip.onerror = () => clip.removeAttribute("src"); // the next refresh requests it again
  dialog.onclose = () => {
    clip.pause();
    if (!dialog.open) onClose();
  };
  document.addEventListener("alarmchange", ({ detail }) => dialog.open && detail.alarm === alarmId && alarm && showAlarm(detail));
}

export function openAlarmDialog(id) {
  [alarmId, alarm] = [id, undefined];
  setText(getElement("alarm-title"), "Alarm");
  getElement("alarm-details").hidden = true;
  clip.removeAttribute("src");
  if (!dialog.open) dialog.showModal();
  refreshAlarmDialog();
}

export async function refreshAlarmDialog() {
  if (!dialog.open) return;
  const failure = dialog.querySelector(".failure");
  try {
    const record = await requestJson(getAlarmPath(alarmId));
    if (record.alarm === alarmId) showAlarm(record);
    setText(failure, "");
  } catch (error) {
    setText(failure, error.status === 404 ? "This alarm is not stored here, or no longer." : error.message);
  }
}

function showAlarm(record) {
  const isNew = !alarm;
  alarm = { ...alarm, ...record };
  if (isNew) {
    setText(getElement("alarm-title"), formatAlarmTitle(alarm));
    getElement("alarm-review").replaceChildren(createAlarmReview(alarm));
    getElement("alarm-details").hidden = false;
    slider.max = Math.max(0, alarm.frames - 1);
    slider.value = slider.max;
    showFrame();
  }
  updateAlarmCard(getElement("alarm-review").firstChild, alarm);
  getElement("alarm-main-stream").href = buildUrl(`${getAlarmPath(alarmId)}/main-stream`);
  getElement("alarm-main-stream").parentNode.hidden = !alarm.has_main_stream;
  clip.hidden = !alarm.has_clip;
  if (alarm.has_clip && !clip.hasAttribute("src")) clip.src = buildUrl(`${getAlarmPath(alarmId)}/clip`);
}

/** The slider's last position shows the snapshot, which is the last frame with its boxes. */
function showFrame() {
  const isSnapshot = slider.value === slider.max;
  const offsetS = isSnapshot ? 0 : alarm.frame_offsets_s[slider.value];
  const time = formatTime(Date.parse(alarm.at) - 1000 * offsetS);
  const text = `${time} · ${isSnapshot ? "alarm" : `${offsetS.toFixed(1)} s before`}`;
  const url = buildUrl(`${getAlarmPath(alarmId)}/${isSnapshot ? "snapshot" : `frames/${slider.value}`}`);
  getElement("alarm-frame").replaceChildren(createImage(url, `Frame at ${time}`));
  getElement("alarm-frame-time").value = slider.ariaValueText = text;
}

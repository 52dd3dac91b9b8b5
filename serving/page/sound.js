// An optional tone for unacknowledged alarms and a lost connection. The choice is stored in this browser.

import { getElement, setText } from "./dom.js";

const STORAGE_KEY = "emberwatch-sound";
const TONES_HZ = [880, 660];
const TONE_S = 0.25;
const button = getElement("sound");
let isEnabled = localStorage.getItem(STORAGE_KEY) === "on";
let context;

/** Browsers suspend audio until the user has interacted with the page. */
const isBlocked = () => isEnabled && context.state !== "running";

export function startSound() {
  button.onclick = async () => {
    isEnabled = !isEnabled || isBlocked();
    localStorage.setItem(STORAGE_KEY, isEnabled ? "on" : "off");
    updateButton();
    await context?.resume();
    playTone();
  };
  addEventListener("click", () => context?.resume());
  updateButton();
}

export function playTone() {
  if (!isEnabled || isBlocked()) return;
  TONES_HZ.forEach((frequency, index) => {
    const oscillator = new OscillatorNode(context, { type: "triangle", frequency });
    oscillator.connect(new GainNode(context, { gain: 0.4 })).connect(context.destination);
    oscillator.start(context.currentTime + index * TONE_S);
    oscillator.stop(context.currentTime + (index + 1) * TONE_S);
  });
}

function updateButton() {
  if (isEnabled) context ??= Object.assign(new AudioContext(), { onstatechange: updateButton });
  button.ariaPressed = String(isEnabled);
  button.classList.toggle("danger", isBlocked());
  setText(button, isBlocked() ? "Allow sound" : `Sound ${isEnabled ? "on" : "off"}`);
}

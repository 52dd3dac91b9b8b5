// Text for numbers and times.

const DURATION_UNITS = [[86400, "d"], [3600, "h"], [60, "min"]];

export const formatPercent = (fraction) => `${Math.round(fraction * 100)}%`;
export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const joinParts = (...parts) => parts.filter(Boolean).join(" · ");

export function formatDuration(seconds) {
  const [unitSeconds, unit] = DURATION_UNITS.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.max(0, Math.round(seconds / unitSeconds))} ${unit}`;
}

const timeFormat = new Intl.DateTimeFormat([], { timeStyle: "medium" });
const dateTimeFormat = new Intl.DateTimeFormat([], { timeStyle: "medium", dateStyle: "medium" });

/** Format the local time, with the date unless it is today's. */
export function formatTime(timestamp) {
  const date = new Date(timestamp);
  return (date.toDateString() === new Date().toDateString() ? timeFormat : dateTimeFormat).format(date);
}

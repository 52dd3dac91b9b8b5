// A worker that paces the polling. Browsers slow the timers of a hidden tab to one a minute, but not a worker's.

const POLL_INTERVAL_MS = 1000;

setInterval(() => postMessage("tick"), POLL_INTERVAL_MS);

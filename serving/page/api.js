// Calls to the service. Each error that they throw has a message for operators.

const READ_TIMEOUT_S = 8;
const WRITE_TIMEOUT_S = 60;
let writeCount = 0;

/** Return the number of finished writes. A read during which it changed may be out of date. */
export const getWriteCount = () => writeCount;

/** Return an absolute URL: fetch() rejects a relative one when the page's URL contains credentials. */
export function buildUrl(path, query = {}) {
  const url = new URL(path, location.origin + location.pathname);
  for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, value);
  return url.href;
}

export const requestJson = (path, options) => sendRequest(path, options, (response) => response.json());
export const requestBlob = (path, options) => sendRequest(path, options, (response) => response.blob());

async function sendRequest(path, { method = "GET", query, body } = {}, readBody) {
  const signal = AbortSignal.timeout(1000 * (method === "GET" ? READ_TIMEOUT_S : WRITE_TIMEOUT_S));
  const headers = { "X-Requested-With": "fetch" }; // a 401 then opens no password box
  let response;
  try {
    response = await fetch(buildUrl(path, query), { method, body, headers, signal });
    if (response.ok) return await readBody(response);
  } catch {
    throw new Error("The service does not answer. Check the network, and that the service is running.");
  } finally {
    if (method !== "GET") writeCount += 1;
  }
  const fallback = `The service is not available (status ${response.status}). Try again in a moment.`;
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? fallback), { status: response.status });
}

// Calls to the server, with the API key of this browser tab.

const KEY = 'tael-api-key';

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const setKey = (key) => sessionStorage.setItem(KEY, key);
export const forgetKey = () => sessionStorage.removeItem(KEY);

// Posts `body`, if there is one. A refusal is thrown, with its `status`.
export async function call(path, body) {
  const headers = hasKey() ? {Authorization: `Bearer ${sessionStorage.getItem(KEY)}`} : {};
  const request = body === undefined ? {headers} : {headers, method: 'POST', body};
  const reply = await fetch(path, request).catch(() => {
    throw new Error('The server does not answer.');
  });
  const isJson = reply.headers.get('Content-Type') === 'application/json';
  const content = await (isJson ? reply.json() : reply.text());
  if (reply.ok) return content;
  throw Object.assign(new Error(content.error ?? reply.statusText), {status: reply.status});
}

export function inquire(what, decision, parameters = {}) {
  const query = Object.entries(parameters)
                    .filter(([, value]) => value)
                    .map(([name, value]) => `${name}=${encodeURIComponent(value)}`);
  return call(`/console/${what}/${encodeURIComponent(decision.name)}?${query.join('&')}`);
}

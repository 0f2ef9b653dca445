// Calls to the server, with the API key of this browser tab, and links between the console's pages.

const KEY = 'tael-api-key';

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const setKey = (key) => sessionStorage.setItem(KEY, key);

// Posts `body`, if there is one. A refusal is thrown, with its `status`.
export async function call(path, body) {
  const headers = hasKey() ? {Authorization: `Bearer ${sessionStorage.getItem(KEY)}`} : {};
  const request =
      body === undefined ? {headers} : {headers, method: 'POST', body: JSON.stringify(body)};
  const reply = await fetch(path, request).catch(() => {
    throw new Error('The server does not answer.');
  });
  const isJson = reply.headers.get('Content-Type') === 'application/json';
  const content = await (isJson ? reply.json() : reply.text());
  if (reply.ok) return content;
  throw Object.assign(new Error(content.error ?? reply.statusText), {status: reply.status});
}

const queryOf = (parameters) => Object.entries(parameters)
                                    .filter(([, value]) => value)
                                    .map(([name, value]) => `${name}=${encodeURIComponent(value)}`)
                                    .join('&');

export const inquire = (what, decision, parameters = {}) =>
    call(`/console/${what}/${encodeURIComponent(decision.name)}?${queryOf(parameters)}`);

// All that a page shows is named after the #, so it can be bookmarked, and Back works.
export const address = (view, decision, parameters = {}) =>
    `#${view}?${queryOf({decision: decision?.name, ...parameters})}`;

export function currentAddress() {
  const [view, query] = location.hash.slice(1).split('?');
  return [view, Object.fromEntries(new URLSearchParams(query))];
}

// Building elements. A string always becomes a text node, so nothing that a user wrote is markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on'))
      node.addEventListener(name.slice(2), value);
    else if (value !== false && value !== undefined)
      node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const el = (tag, attributes = {}, ...children) =>
    fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
    fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

export const show = (parent, ...children) => {
  parent.replaceChildren();
  fill(parent, {}, children);
};

export const problem = (error) => el('p', {role: 'alert'}, error.message);
export const card = (...children) => el('div', {class: 'card'}, children);
export const field = (name, control) => el('label', {}, el('span', {}, name), control);
export const toned = (text, tone) => el('span', {class: tone}, text);

// Each item is [label, value, tone].
export const figures = (items) =>
    el('div', {class: 'figures'},
       items.map(([label, value,
                   tone]) => el('div', {}, el('span', {}, label), el('b', {class: tone}, value))));

// The columns after the first `textColumns` hold numbers.
export function table(header, rows, textColumns = 1) {
  const row = (tag, cells) =>
      el('tr', {}, cells.map((cell, i) => el(tag, {class: i >= textColumns && 'number'}, cell)));
  const head = row('th', header);
  const body = rows.map((cells) => row('td', cells));
  [...head.cells].forEach(
      (title, i) => title.classList.toggle('barred', !!body[0]?.cells[i].querySelector('.bar')));
  return el('table', {}, header.length > 0 && head, body);
}

export function bar(share, kind = '') {
  const filled = el('i');
  filled.style.width = `${100 * Math.min(share || 0, 1)}%`;
  return el('span', {class: `bar ${kind}`}, filled);
}

export function number(value) {
  if (!Number.isFinite(value)) return '–';
  const digits =
      Math.abs(value) >= 100 ? {maximumFractionDigits: 0} : {maximumSignificantDigits: 3};
  return value.toLocaleString('en', digits);
}

export const percent = (share, places = 1) =>
    Number.isFinite(share) ? `${(100 * share).toFixed(places)}%` : '–';

export function duration(seconds) {
  if (!Number.isFinite(seconds)) return '–';
  if (seconds >= 1) return `${number(seconds)} s`;
  return seconds >= 1e-3 ? `${number(seconds * 1e3)} ms` : `${number(seconds * 1e6)} µs`;
}

export const moment = (time) => time.slice(0, 19).replace('T', ' ');
export const shortHash = (version) => version.slice(0, 12);

// Building elements. A string always becomes a text node, so nothing that a user wrote is markup.

import {percent} from './format.js';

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

export const show = (parent, ...children) => {
  parent.replaceChildren();
  fill(parent, {}, children);
};

export const problem = (error) => el('p', {role: 'alert'}, error.message);
export const card = (...children) => el('div', {class: 'card'}, children);
export const panel = (heading, ...children) => card(el('h3', {}, heading), children);
export const field = (name, control) => el('label', {}, el('span', {}, name), control);
export const toned = (text, tone) => el('span', {class: tone}, text);
export const link = (href, ...content) => el('a', {href}, content);
export const badge = (text, tone) => el('span', {class: `badge ${tone}`, title: text}, text);

export const title = (heading, ...controls) =>
    el('div', {class: 'title'}, el('h1', {}, heading), controls);

export const empty = (heading, ...advice) => el(
    'div', {class: 'card empty'}, el('b', {}, heading), advice.length > 0 && el('p', {}, advice));

export const progress = (doing, share) =>
    el('p', {role: 'status'}, `${doing}: ${percent(share, 0)}`, el('progress', {value: share}));

// Each option is [value, text].
export const choice = (options, chosen, attributes) =>
    el('select', attributes,
       options.map(([value, text]) => el('option', {value, selected: value === chosen}, text)));

// Each item is [label, value, tone, remark], or else false.
export const figures = (items) =>
    el('div', {class: 'figures'},
       items.filter(Boolean).map(
           ([label, value, tone, remark]) =>
               el('div', {}, el('span', {}, label), el('b', {class: tone}, value),
                  remark && el('small', {}, remark))));

// The columns after the first `textColumns` hold numbers. A narrow screen leaves out the `minor`.
export function table(header, rows, textColumns = 1, minor = []) {
  const kind = (i) => `${i >= textColumns ? 'number' : ''} ${minor.includes(i) ? 'minor' : ''}`;
  const row = (tag, cells) => el('tr', {}, cells.map((cell, i) => el(tag, {class: kind(i)}, cell)));
  const head = row('th', header);
  const body = rows.map((cells) => row('td', cells));
  [...head.cells].forEach(
      (cell, i) => cell.classList.toggle('barred', !!body[0]?.cells[i].querySelector('.bar')));
  return el('table', {class: header.length === 0 && 'bare'}, header.length > 0 && head, body);
}

export function bar(share, kind = '') {
  const filled = el('i');
  filled.style.width = `${100 * Math.min(share || 0, 1)}%`;
  return el('span', {class: `bar ${kind}`}, filled);
}

export function outcomeTone(outcome) {
  if (/^(approve|accept)/i.test(outcome)) return 'good';
  if (/^(decline|reject)/i.test(outcome)) return 'bad';
  return /^(refer|review|manual)/i.test(outcome) ? 'warn' : 'plain';
}

export const outcomeBadge = (outcome) => badge(outcome, outcomeTone(outcome));

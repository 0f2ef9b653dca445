// A form made from a decision's inputs.

import {call, inquire} from './api.js';
import {el, field, problem, show} from './dom.js';
import {recordView} from './record.js';

// What each decision's form last held, by the decision's name.
export const drafts = new Map();

const HINTS = {
  timestamp: '2026-03-01T09:30:00Z',
  duration: '15d'
};

function control({type, optional, shape, one_of: choices}) {
  const required = !optional;
  if (shape) return el('input', {required, placeholder: `JSON, ${shape.join(' × ')}`});
  if (choices || type === 'bool') {
    const options =
        ['', ...(choices ?? ['true', 'false'])].map((value) => el('option', {value}, value));
    return el('select', {required}, options);
  }
  if (type !== 'number' && type !== 'integer')
    return el('input', {required, placeholder: HINTS[type]});
  return el('input', {required, type: 'number', step: type === 'integer' ? '1' : 'any'});
}

function valueOf(name, {type, shape}, text) {
  if (text === '') return null;
  if (!shape && type === 'integer' && !Number.isSafeInteger(Number(text)))
    throw new Error(`${name} is too large for a whole number to be held exactly.`);
  if (!shape)
    return type === 'bool'                      ? text === 'true' :
        type === 'number' || type === 'integer' ? Number(text) :
                                                  text;
  try {
    return JSON.parse(text);
  } catch {
    throw new Error(`${name} must be a list of numbers, such as [1, 2, 3].`);
  }
}

function newId() {
  const bytes = [...crypto.getRandomValues(new Uint8Array(8))];
  return `console-${bytes.map((byte) => byte.toString(16).padStart(2, '0')).join('')}`;
}

export function decide(root, decision) {
  const inputs =
      Object.entries(decision.inputs).map(([name, spec]) => ({name, spec, control: control(spec)}));
  const result = el('div', {id: 'result', 'aria-live': 'polite'});
  const button = el('button', {class: 'primary'}, 'Decide');

  // Copied strings stand until they are edited: a field cannot hold a line break, or tell an empty
  // string from none.
  const unedited = new Map();

  function fill(given) {
    unedited.clear();
    for (const {name, spec, control} of inputs) {
      const value = Object.hasOwn(given, name) ? given[name] : null;
      control.value = Array.isArray(value) ? JSON.stringify(value) : (value ?? '');
      if (spec.type === 'string' && typeof value === 'string') unedited.set(control, value);
      control.required = !spec.optional && !unedited.has(control);
    }
    keepDraft();
  }

  function keepDraft() {
    const texts =
        inputs.map(({name, control}) => [name, unedited.get(control) ?? (control.value || null)]);
    drafts.set(decision.name, Object.fromEntries(texts));
  }

  function edit({target}) {
    unedited.delete(target);
    keepDraft();
  }

  async function submit() {
    const values = Object.fromEntries(inputs.map(
        ({name,
          spec,
          control}) => [name, unedited.get(control) ?? valueOf(name, spec, control.value)]));
    const body = JSON.stringify({id: newId(), inputs: values});
    const answer = await call(`/v1/decisions/${encodeURIComponent(decision.name)}`, body);
    // The weights of the reasons are in the record, which not every key may read.
    const found = await inquire('records', decision, {id: answer.id}).catch((error) => ({error}));
    show(
        result, recordView(found.records?.[0] ?? answer),
        found.error &&
            el('p', {}, `The weights of the reasons are not shown: ${found.error.message}.`));
  }

  async function copyLatest() {
    const {records} = await inquire('records', decision);
    if (records.length === 0) throw new Error('The log has no request yet.');
    fill(records[0].inputs);
  }

  const attempt = (work) => async (event) => {
    event.preventDefault();
    button.disabled = true;
    await work().catch((error) => show(result, problem(error)));
    button.disabled = false;
  };

  fill(drafts.get(decision.name) ?? {});
  show(
      root,
      el('div', {class: 'halves'},
         el('form', {class: 'card', onsubmit: attempt(submit), oninput: edit},
            el('div', {class: 'fields'},
               inputs.map(
                   ({name, spec, control}) =>
                       field(spec.optional ? `${name} (optional)` : name, control))),
            el('div', {class: 'actions'}, button,
               el('button', {type: 'button', onclick: attempt(copyLatest)},
                  'Copy the latest request')),
            el('p', {}, 'This is a real decision: it is recorded, and it counts in the windows.')),
         result));
}

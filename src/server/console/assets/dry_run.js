// A form made from a decision's inputs, whose requests are dry runs.

import {call, inquire} from './api.js';
import {choice, el, empty, field, problem, show, title} from './dom.js';
import {shortHash, withoutMidnight} from './format.js';
import {rolesOf} from './history.js';
import {drafts, flattened, headline, why, workings} from './record.js';

const HINTS = {
  timestamp: '2026-03-01 09:30',
  duration: '15d'
};

const takesJson = ({type, shape}) => !!shape || type === 'list';

// The form of a list's item, such as {"balance": number}.
function outline({type, of: parts}) {
  if (type === 'list') return `[${outline(parts)}, …]`;
  if (type !== 'object') return type;
  return `{${
      Object.entries(parts).map(([name, part]) => `"${name}": ${outline(part)}`).join(', ')}}`;
}

function control(spec) {
  const {type, shape, of: item, one_of: choices} = spec;
  if (takesJson(spec)) {
    const form = shape?.join(' × ') ?? `[${outline(item)}, …]`;
    return el('textarea', {rows: shape ? 2 : 3, placeholder: `JSON: ${form}`});
  }
  if (choices || type === 'bool')
    return choice(['', ...(choices ?? ['true', 'false'])].map((value) => [value, value]));
  if (type !== 'number' && type !== 'integer')
    return el('input', {class: type, placeholder: HINTS[type]});
  return el('input', {type: 'number', step: type === 'integer' ? '1' : 'any'});
}

function valueOf(name, spec, text) {
  if (text === '') return null;
  if (takesJson(spec)) {
    try {
      return JSON.parse(text);
    } catch {
      throw new Error(`${name} must be a list in JSON, such as [1, 2, 3].`);
    }
  }
  if (spec.type === 'integer' && !Number.isSafeInteger(Number(text)))
    throw new Error(`${name} is too large for a whole number to be held exactly.`);
  if (spec.type === 'bool') return text === 'true';
  return spec.type === 'number' || spec.type === 'integer' ? Number(text) : text;
}

// The members of an object stand together, under its name.
function fieldsOf(inputs) {
  const objectOf = ({name}) => name.slice(0, Math.max(0, name.lastIndexOf('.')));
  const labelled = ({name, spec, control}, skipped) =>
      field(name.slice(skipped) + (spec.optional ? ' (optional)' : ''), control);
  return inputs.map((input) => {
    const object = objectOf(input);
    if (!object) return labelled(input, 0);
    const members = inputs.filter((each) => objectOf(each) === object);
    return members[0] === input &&
        el('fieldset', {}, el('legend', {}, object),
           el('div', {class: 'fields'}, members.map((each) => labelled(each, object.length + 1))));
  });
}

export function dryRun(root, decision) {
  const inputs =
      Object.entries(decision.inputs).map(([name, spec]) => ({name, spec, control: control(spec)}));
  const result =
      el('div', {id: 'result', class: 'stack', 'aria-live': 'polite'},
         empty('The answer will show here.', 'Fill in the form, or copy the latest request.'));
  const button = el('button', {class: 'primary'}, 'Decide');
  const version = choice(
      rolesOf(decision).map(([hash, role]) => [hash, `${shortHash(hash)} (${role})`]),
      decision.live, {'aria-label': 'Version'});

  // Copied strings stand until they are edited: a field cannot hold a line break, or tell an empty
  // string from none.
  const unedited = new Map();

  function fill(request) {
    const given = new Map(flattened(request));
    unedited.clear();
    for (const {name, spec, control} of inputs) {
      const value = given.get(name);
      control.value = Array.isArray(value) ? JSON.stringify(value) : (value ?? '');
      if (spec.type === 'timestamp') control.value = withoutMidnight(control.value);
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
    const values = inputs.map(
        ({name,
          spec,
          control}) => [name, unedited.get(control) ?? valueOf(name, spec, control.value)]);
    const path =
        `/v1/decisions/${encodeURIComponent(decision.name)}/versions/${version.value}/dry-run`;
    const answer = await call(path, {inputs: Object.fromEntries(values)});
    show(result, headline(answer), why(decision, answer), workings({...answer, inputs: undefined}));
    result.scrollIntoView({block: 'nearest'});
  }

  async function copyLatest() {
    const {cases} = await inquire('records', decision);
    if (cases.length === 0) throw new Error('The log has no request yet.');
    fill(cases[0].record.inputs);
  }

  const attempt = (work) => async (event) => {
    event.preventDefault();
    button.disabled = true;
    await work().catch((error) => show(result, problem(error)));
    button.disabled = false;
  };

  fill(drafts.get(decision.name));
  show(
      root, title('Dry run', version),
      el('p', {},
         'It is decided as a real request would be, but it is not recorded, and it counts in no window.'),
      el('div', {class: 'halves'},
         el('form', {class: 'card', onsubmit: attempt(submit), oninput: edit},
            el('div', {class: 'fields'}, fieldsOf(inputs)),
            el('div', {class: 'actions'}, button,
               el('button', {type: 'button', onclick: attempt(copyLatest)},
                  'Copy the latest request'))),
         result));
}

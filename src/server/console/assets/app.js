// The frame of the console: the key, the tabs, and the decision that they show.

import {call, forgetKey, hasKey, setKey} from './api.js';
import {decide, drafts} from './decide.js';
import {el, field, problem, show} from './dom.js';
import {drift} from './drift.js';
import {log} from './log.js';
import {overview} from './overview.js';

const VIEWS = new Map([['Overview', overview], ['Decide', decide], ['Log', log], ['Drift', drift]]);
const [main, nav, chooser, forget] =
    ['main', 'nav', '#decision', '#forget'].map((name) => document.querySelector(name));

function keyForm(refusal) {
  const key =
      el('input', {type: 'password', required: true, pattern: '[ -~]+', autocomplete: 'off'});
  const submit = (event) => {
    event.preventDefault();
    setKey(key.value.trim());
    open();
  };
  return el(
      'form', {class: 'card', onsubmit: submit}, field('API key', key),
      el('div', {class: 'actions'}, el('button', {class: 'primary'}, 'Open')),
      hasKey() ? problem(refusal) : el('p', {}, 'The key is kept in this tab until you close it.'));
}

// Each view gets a root of its own, and knows that it was left when that is no longer connected.
async function open() {
  const root = el('div');
  show(main, root);
  forget.hidden = !hasKey();
  let decisions;
  try {
    decisions = await call('/v1/decisions');
  } catch (error) {
    show(nav);
    chooser.hidden = true;
    show(root, error.status === 401 || error.status === 403 ? keyForm(error) : problem(error));
    return;
  }
  if (!root.isConnected) return;

  const titles = decisions.length > 0 ? [...VIEWS.keys()] : ['Overview'];
  const current = titles.find((title) => `#${title.toLowerCase()}` === location.hash) ?? 'Overview';
  show(
      nav,
      titles.map(
          (title) => el(
              'a', {href: `#${title.toLowerCase()}`, 'aria-current': title === current && 'page'},
              title)));
  const decision = decisions.find(({name}) => name === chooser.value) ?? decisions[0];
  show(
      chooser,
      decisions.map(
          ({name}) => el('option', {value: name, selected: name === decision.name}, name)));
  chooser.hidden = current === 'Overview';
  VIEWS.get(current)(root, decision);
}

forget.addEventListener('click', () => {
  forgetKey();
  drafts.clear();
  open();
});
chooser.addEventListener('change', open);
addEventListener('hashchange', open);
open();

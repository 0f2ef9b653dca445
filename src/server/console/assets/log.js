// Search in the decision log.

import {inquire} from './api.js';
import {drafts} from './decide.js';
import {card, el, field, moment, problem, show, table, toned} from './dom.js';
import {outcomeTone, recordView} from './record.js';

const FILTERS = {
  id: 'Request id',
  customer: 'Customer',
  outcome: 'Outcome',
  reason: 'Reason code',
  version: 'Version'
};

export function log(root, decision) {
  const list = el('div', {id: 'records'});
  const detail = el('div', {id: 'result'});
  const form =
      el('form', {class: 'card fields'},
         Object.entries(FILTERS).map(([name, title]) => field(title, el('input', {name}))),
         field(
             'Fallbacks',
             el('select', {name: 'fallback'}, el('option', {value: ''}, 'either'),
                el('option', {}, 'only'))),
         el('button', {class: 'primary'}, 'Search'));
  let latestSearch;

  function open(record) {
    const copy = () => {
      drafts.set(decision.name, record.inputs);
      location.hash = 'decide';
    };
    show(detail, recordView(record, el('button', {onclick: copy}, 'Copy to the form')));
  }

  function reveal(record) {
    open(record);
    detail.scrollIntoView({block: 'nearest'});
  }

  const row = (record) =>
      [el('button', {class: 'link', onclick: () => reveal(record)}, record.id),
       [toned(record.outcome, outcomeTone(record.outcome)), record.fallback && ' (fallback)'],
       record.tenant,
       moment(record.recorded),
  ];

  // Adds a page to those already `found`.
  async function search(query, found) {
    if (found.length === 0) show(list, el('p', {}, 'Searching…'));
    const pending = (latestSearch = inquire('records', decision, query));
    const {records = [], next, error} = await pending.catch((refusal) => ({error: refusal}));
    if (pending !== latestSearch) return;
    const all = [...found, ...records];
    const further = () => search({...query, from: next}, all);
    show(
        list,
        error ? problem(error) :
                card(
                    all.length > 0 &&
                        table(['Request', 'Outcome', 'Tenant', 'Recorded, UTC'], all.map(row), 3),
                    all.length === 0 &&
                        el('p', {}, next ? 'No record matches so far.' : 'No record matches.'),
                    next &&
                        el('div', {class: 'actions'},
                           el('button', {onclick: further}, 'Search older records'))));
    if (found.length > 0) return;
    if (all.length > 0)
      open(all[0]);
    else
      show(detail);
  }

  form.addEventListener('submit', (event) => {
    event.preventDefault();
    search(
        Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()])),
        []);
  });
  show(root, form, el('div', {class: 'halves'}, list, detail));
  search({}, []);
}

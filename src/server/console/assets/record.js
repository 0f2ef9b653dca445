// One answer, or the record that says more about it.

import {bar, card, el, figures, number, shortHash, table, toned} from './dom.js';

export const outcomeTone = (outcome) => outcome === 'approve' ? 'good' :
    outcome === 'decline'                                     ? 'bad' :
                                                                'warn';

const text = (value) =>
    (value === null                ? 'missing' :
         typeof value === 'object' ? JSON.stringify(value) :
                                     String(value));

// A subgraph's sample runs to thousands of characters. The JSON below has it whole.
const shortened = (whole) => (whole.length > 40 ? `${whole.slice(0, 39)}…` : whole);

// With enough digits to tell on which side of a cut-off it lies.
const score = (value) =>
    (Number.isFinite(value) ? value.toLocaleString('en', {maximumSignificantDigits: 6}) : '–');

// The reasons given, in their order, each with how far it moved a model's margin the adverse way.
function reasonChart({reasons, attributions = {}}) {
  const weights =
      new Map(Object.values(attributions).reverse().flatMap(({totals}) => Object.entries(totals)));
  const largest = Math.max(...reasons.map(({code}) => Math.abs(weights.get(code) ?? 0)));
  const rows = reasons.map(({code, text: wording}, i) => {
    const weight = weights.get(code);
    const size = weight === undefined ?
        weights.size > 0 && 'by a rule' :
        [number(weight), bar(Math.abs(weight) / largest, weight > 0 ? 'adverse' : 'favourable')];
    return [el('span', {title: code}, `${i + 1}. ${wording}`), size];
  });
  const methods = Object.entries(attributions).map(([model, {method}]) => `${model} (${method})`);
  return [
    el('div', {class: 'wide reasons'}, table([], rows)),
    methods.length > 0 && el('p', {}, `Bars show how far each moved ${methods.join(' and ')}.`),
  ];
}

function values(heading, members = {}, notes = {}) {
  const rows = Object.entries(members).map(
      ([name, value]) => [
          [name, Object.hasOwn(notes, name) && toned(` (${notes[name]})`, 'warn')],
          shortened(text(value))]);
  return rows.length > 0 && [el('h3', {}, heading), table([], rows)];
}

export function recordView(record, ...actions) {
  const {outcome, fallback, reasons, rules = []} = record;
  const scores =
      Object.entries(record.scores)
          .flatMap(
              ([
                model, results
              ]) => ['score', 'points', 'label']
                        .filter((name) => name in results)
                        .map(
                            (name) =>
                                [`${model}.${name}`,
                                 name === 'label' ? text(results[name]) : score(results[name])]));
  return card(
      figures([['Outcome', outcome, outcomeTone(outcome)], ...scores]),
      el('p', {}, `${record.id}, by version ${shortHash(record.version)}`),
      fallback && el('p', {class: 'warn'}, `Fallback: ${fallback.used}, as ${fallback.detail}`),
      el('h3', {}, 'Reasons'),
      reasons.length > 0 ? reasonChart(record) : el('p', {}, 'This outcome gives none.'),
      rules.length > 0 && [el('h3', {}, 'Rules that fired'), el('p', {}, rules.join('; '))],
      values('Outputs', record.outputs), values('Features', record.features, record.notes),
      el('details', {}, el('summary', {}, 'All of it, as JSON'),
         el('pre', {}, JSON.stringify(record, null, 2))),
      actions.length > 0 && el('div', {class: 'actions'}, actions));
}

// How the latest records differ from the earliest.

import {inquire} from './api.js';
import {barChart} from './charts.js';
import {bar, card, el, field, moment, number, percent, problem, show, table, toned} from './dom.js';

const TONES = {
  stable: 'good',
  watch: 'warn',
  action: 'bad'
};
const SIZES = [1000, 3000, 10000];
// With fewer on a side, chance alone often takes the PSI of ten bins over 0.10.
const LEAST_RECORDS = 300;

function chart({name, psi, bins, expected, actual}) {
  const used = bins.map((_, i) => i).filter((i) => expected[i] + actual[i] > 0);
  const shares = (title, counts) => {
    const total = counts.reduce((sum, count) => sum + count);
    return {name: title, values: used.map((i) => counts[i] / total)};
  };
  return barChart(
      `${name}: PSI ${psi.toFixed(3)}`, used.map((i) => bins[i]),
      [shares('Earliest', expected), shares('Latest', actual)], (share) => percent(share, 0));
}

function draw({baseline, recent, values}) {
  if (baseline.records === 0) return el('p', {}, 'The log has too few records to compare.');
  const period = ({records, from, to}) =>
      `${number(records)} records (${moment(from)} to ${moment(to)})`;
  const shifts = values.filter(({psi}) => psi !== null).sort((a, b) => b.psi - a.psi);
  const chosen = el('div', {id: 'chosen'}, chart(shifts[0]));
  const rows = shifts.map(
      (shift) =>
          [el('button', {class: 'link', onclick: () => show(chosen, chart(shift))}, shift.name),
           shift.kind,
           toned(shift.verdict, TONES[shift.verdict]),
           [shift.psi.toFixed(3), bar(shift.psi / 0.5)],
  ]);
  return [
    el('p', {}, `The latest ${period(recent)} against the earliest ${period(baseline)}, in UTC. `,
       'A PSI under 0.10 is stable, and one over 0.25 calls for action.'),
    baseline.records < LEAST_RECORDS &&
        el('p', {class: 'warn'}, 'With so few records, chance alone can make PSI large.'),
    el('div', {class: 'halves'}, card(table(['Value', 'Kind', 'Verdict', 'PSI'], rows, 3)),
       el('section', {class: 'charts'}, chosen, shifts.slice(1, 3).map(chart))),
  ];
}

export function drift(root, decision) {
  const view = el('div', {id: 'drift'});
  const size =
      el('select', {onchange: measure}, SIZES.map((value) => el('option', {value}, number(value))));
  async function measure() {
    size.disabled = true;
    show(view, await inquire('drift', decision, {records: size.value}).then(draw, problem));
    size.disabled = false;
  }
  show(root, el('div', {class: 'actions'}, field('Records on each side', size)), view);
  measure();
}

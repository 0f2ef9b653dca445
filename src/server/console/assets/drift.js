// How the latest records differ from the earliest.

import {address, inquire} from './api.js';
import {chart, endUnseenCharts} from './charts.js';
import {badge, bar, card, choice, el, empty, show, table, title} from './dom.js';
import {moment, number, percent, sum} from './format.js';

const TONES = {
  stable: 'good',
  watch: 'warn',
  action: 'bad'
};
const SIZES = ['1000', '3000', '10000'];
// With fewer on a side, chance alone often takes the PSI of ten bins over 0.10.
const LEAST_RECORDS = 300;

function shiftChart({name, psi, bins, expected, actual}) {
  const used = bins.map((_, i) => i).filter((i) => expected[i] + actual[i] > 0);
  const shares = (side, counts) => ({name: side, values: used.map((i) => counts[i] / sum(counts))});
  return chart(
      `${name}: PSI ${psi.toFixed(3)}`, used.map((i) => bins[i]),
      [shares('Earliest', expected), shares('Latest', actual)],
      {slants: true, format: (share) => percent(share, 0)});
}

function draw({baseline, recent, values}) {
  if (baseline.records === 0) return empty('The log has too few records to compare.');
  const period = ({records, from, to}) =>
      `${number(records)} records (${moment(from)} to ${moment(to)})`;
  const shifts = values.filter(({psi}) => psi !== null).sort((a, b) => b.psi - a.psi);
  const chosen = el('div', {id: 'chosen'}, shiftChart(shifts[0]));
  const choose = (shift) => {
    show(chosen, shiftChart(shift));
    endUnseenCharts();
    chosen.scrollIntoView({block: 'nearest'});
  };
  const rows = shifts.map(
      (shift) =>
          [el('button', {class: 'link', onclick: () => choose(shift)}, shift.name),
           shift.kind,
           badge(shift.verdict, TONES[shift.verdict]),
           [shift.psi.toFixed(3), bar(shift.psi / 0.5)],
  ]);
  return [
    el('p', {}, `The latest ${period(recent)} against the earliest ${period(baseline)}, in UTC. `,
       'A PSI under 0.10 is stable, and one over 0.25 calls for action.'),
    baseline.records < LEAST_RECORDS &&
        el('p', {class: 'warn'}, 'With so few records, chance alone can make PSI large.'),
    el('div', {class: 'halves', id: 'drift'},
       card(table(['Value', 'Kind', 'Verdict', 'PSI'], rows, 3, [1])),
       el('div', {class: 'stack'}, chosen, shifts.slice(1, 3).map(shiftChart))),
  ];
}

export async function drift(root, decision, {records = SIZES[0]}) {
  const size =
      choice(SIZES.map((each) => [each, `${number(Number(each))} records on each side`]), records, {
        'aria-label': 'Records on each side',
        onchange: ({target}) =>
            (location.hash = address('drift', decision, {records: target.value})),
      });
  show(root, title('Drift', size), draw(await inquire('drift', decision, {records})));
}

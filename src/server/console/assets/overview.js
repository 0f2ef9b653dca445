// What a decision has been deciding, over hours or months.

import {address, inquire} from './api.js';
import {chart} from './charts.js';
import {bar, el, empty, figures, link, outcomeBadge, outcomeTone, panel, table, title} from './dom.js';
import {counted, number, percent, precise, sum} from './format.js';
import {periodPicker, showHistory} from './history.js';

const MOST_OUTCOMES = 6;
const MOST_ROWS = 8;
const LEAST_IN_POINT = 50;
const LEAST_POINTS = 8;

function headline(history, decision, find) {
  const total = history.count({topic: 'outcome'});
  const referrals = history.count({topic: 'outcome', is_referral: true});
  const reviews = history.select({kind: 'follow_up', topic: 'move'});
  const reviewed = (fits) => sum(reviews.filter(fits).map((row) => sum(row.counts)));
  const waiting = Math.max(0, referrals - reviewed((row) => row.is_referral));
  const overrides = reviewed((row) => !row.is_referral && row.name !== row.other);
  const fallbacks = history.count({topic: 'fallback'});
  const known = history.count({kind: 'follow_up', topic: 'label'});
  const bad = history.count({kind: 'follow_up', topic: 'label', name: 'bad'});
  return figures([
    ['Decisions', link(find({}), number(total))],
    ...history.ranked({topic: 'outcome'})
        .slice(0, 3)
        .map(
            ([outcome, count]) =>
                [outcomeBadge(outcome), link(find({outcome}), percent(count / total)), false,
                 number(count)]),
    referrals > 0 &&
        [
          'Awaiting review', link(address('reviews', decision), number(waiting)), false,
          `of ${counted(referrals, 'referral')}`
        ],
    overrides > 0 &&
        ['Overridden', percent(overrides / (total - referrals)), false, number(overrides)],
    known > 0 && ['Gone bad so far', number(bad), false, `of ${counted(known, 'outcome')}`],
    [
      'Fallbacks', link(find({fallback: 'only'}), percent(fallbacks / total)),
      fallbacks > 0 && 'warn', number(fallbacks)
    ],
  ]);
}

function trends(history) {
  const totals = history.series({topic: 'outcome'});
  const outcomes =
      history.ranked({topic: 'outcome'}).slice(0, MOST_OUTCOMES).map(([name]) => ({
                                                                       name,
                                                                       tone: outcomeTone(name),
                                                                       values: history.series(
                                                                           {topic: 'outcome', name})
                                                                     }));
  const rest = totals.map((total, i) => total - sum(outcomes.map(({values}) => values[i])));
  if (sum(rest) > 0) outcomes.push({name: 'others', values: rest});
  const volume =
      chart(`Decisions by ${history.stepName}`, history.labels, outcomes, {stacked: true});
  volume.classList.add('whole');
  // A share of a few decisions is mostly chance, so steps are pooled until each point has enough.
  const busy = totals.filter(Boolean).length;
  const width =
      Math.min(Math.ceil(LEAST_IN_POINT * busy / sum(totals)), Math.ceil(busy / LEAST_POINTS));
  // The last point takes the steps that are left over, as they would be too few for their own.
  const points = Math.max(1, Math.floor((totals.findLastIndex(Boolean) + 1) / width));
  const labels = history.labels.filter((_, i) => i % width === 0).slice(0, points);
  const pooled = (values, i) =>
      sum(values.slice(i * width, i + 1 < points ? (i + 1) * width : undefined));
  const ratios = (above, below) => labels.map((_, i) => pooled(above, i) / pooled(below, i));
  const shares = outcomes.map((each) => ({...each, values: ratios(each.values, totals)}));
  const scores = history.ranked({topic: 'value', other: 'score'}).map(([name]) => {
    const wanted = {topic: 'value', other: 'score', name};
    const values = ratios(history.series(wanted, 'totals'), history.series(wanted));
    return chart(
        `Mean score of ${name}`, labels, [{name: `${name}.score`, values}],
        {type: 'line', format: precise, fromZero: false});
  });
  return el(
      'section', {class: 'charts'}, volume,
      chart(
          'Share of each outcome', labels, shares,
          {type: 'line', format: (share) => percent(share, 0)}),
      scores);
}

function commonest(heading, history, topic, find, wording) {
  const total = history.count({topic: 'outcome'});
  const ranked = history.ranked({topic}).slice(0, MOST_ROWS);
  const rows =
      ranked.map(([name, count]) => [link(find({[topic]: name}), wording(name)), number(count), [
                   percent(count / total), bar(count / total)
                 ]]);
  return rows.length > 0 && panel(heading, table([], rows, 1, [1]));
}

export async function overview(root, decision, parameters) {
  const policy = await inquire('policy', decision);
  const wording = (code) => policy.reasons.find((reason) => reason.code === code)?.text ?? code;
  await showHistory(root, decision, parameters.last, (history) => {
    const find = (terms) => address('search', decision, {...terms, since: history.since});
    const heading = title('Overview', periodPicker('overview', decision, {}, history));
    if (history.count({topic: 'outcome'}) === 0) {
      return [
        heading,
        history.read === 1 &&
            empty(
                'No decisions in this period',
                'Requests will show here as they come. Meanwhile you can ',
                link(address('try', decision), 'try one'), '.')
      ];
    }
    return [
      heading,
      el('p', {},
         `${history.dayAt(0)} to ${
             history.dayAt(history.steps, -1)}, by the times of the requests, in UTC.`),
      headline(history, decision, find),
      trends(history),
      el('div', {class: 'halves'}, commonest('Commonest reasons', history, 'reason', find, wording),
         commonest('Busiest rules', history, 'rule', find, String)),
    ];
  });
}

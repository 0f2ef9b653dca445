// What a shadow would have said, beside what the live version did say.

import {address} from './api.js';
import {chart} from './charts.js';
import {choice, el, empty, figures, link, outcomeBadge, panel, show, table, title, toned} from './dom.js';
import {number, percent, precise, shortHash, sum} from './format.js';
import {periodPicker, showHistory} from './history.js';
import {showCases} from './search.js';

function swapTable(history, moves, outcomes, find) {
  const cell = (name, other) => {
    const count = history.count({...moves, name, other});
    if (count === 0) return toned('0', 'faint');
    return link(
        find({outcome: name, shadow_outcome: other}),
        name === other ? number(count) : el('b', {class: 'warn'}, number(count)));
  };
  const rows =
      outcomes.map((name) => [outcomeBadge(name), ...outcomes.map((other) => cell(name, other))]);
  return panel(
      'Swaps', el('p', {}, 'Each row is a live outcome, and each column the shadow’s.'),
      table(['', ...outcomes.map(outcomeBadge)], rows));
}

function meanTable(history, version) {
  const rows = ['score', 'output'].flatMap((other) => {
    const wanted = (topic, name) => ({kind: 'shadow', version, topic, other, ...name && { name }});
    const names = ['live_value', 'value'].flatMap(
        (topic) => history.ranked(wanted(topic)).map(([name]) => name));
    return [...new Set(names)].map(
        (name) =>
            [other === 'score' ? `${name}.score` : name,
             ...['live_value', 'value'].map((topic) => precise(history.mean(wanted(topic, name)))),
    ]);
  });
  return rows.length > 0 &&
      panel('Means', el('p', {}, 'Each is over the answers that have it.'),
            table(['', 'Live', 'Shadow'], rows));
}

function comparison(history, decision, version) {
  const moves = {kind: 'shadow', version, topic: 'move'};
  const total = history.count(moves);
  const outcomes = [...new Set(
      ['name', 'other'].flatMap((side) => history.ranked(moves, side).map(([name]) => name)))];
  const compared = history.series(moves);
  const agreed = outcomes.map((name) => history.series({...moves, name, other: name}));
  const swapped = compared.map((count, i) => count - sum(agreed.map((each) => each[i])));
  const find = (terms) =>
      address('search', decision, {...terms, shadow: version, since: history.since});
  const mix = [['Live', 'name'], ['Shadow', 'other']].map(
      ([name, side]) => ({
        name,
        values: outcomes.map((outcome) => history.count({...moves, [side]: outcome}) / total)
      }));
  const [first, last] = [compared.findIndex(Boolean), compared.findLastIndex(Boolean) + 1];
  const swaps = [{
    name: 'Another outcome',
    tone: 'warn',
    values: swapped.map((count, i) => count / compared[i]).slice(first, last)
  }];
  return [
    figures([
      ['Requests compared', number(total)],
      ['Same outcome', percent(1 - sum(swapped) / total)],
      ['Another outcome', link(find({}), number(sum(swapped))), sum(swapped) > 0 && 'warn'],
      ['Shadow’s fallbacks', number(history.count({...moves, topic: 'fallback'}))],
    ]),
    el('div', {class: 'halves level'}, swapTable(history, moves, outcomes, find),
       meanTable(history, version)),
    el('section', {class: 'charts'},
       chart(
           'Share of each outcome', outcomes, mix,
           {slants: true, format: (share) => percent(share, 0)}),
       chart(
           `Share of swaps by ${history.stepName}`, history.labels.slice(first, last), swaps,
           {format: percent})),
  ];
}

export async function shadow(root, decision, parameters) {
  const [summary, heading, list] = [el('div'), el('h2'), el('div', {id: 'records'})];
  show(root, summary, heading, list);
  let version;
  const whole = await showHistory(summary, decision, parameters.last, (history) => {
    const logged = history.ranked({kind: 'shadow', topic: 'move'}, 'version').map(([hash]) => hash);
    const all = [...new Set([...decision.shadows, ...logged])];
    version = all.find((hash) => hash === parameters.version) ?? all[0];
    const picker = periodPicker('shadow', decision, parameters, history);
    if (!version) {
      return [
        title('Shadow', picker),
        history.read === 1 &&
            empty(
                'No shadow ran in this period',
                'A shadow sees every request, and its answers are only recorded. Start one with ',
                el('code', {}, 'tael deploy FOLDER --to URL --as shadow'), '.')
      ];
    }
    const chooser = choice(
        all.map(
            (hash) =>
                [hash, shortHash(hash) + (decision.shadows.includes(hash) ? '' : ' (ended)')]),
        version, {
          'aria-label': 'Shadow',
          onchange: ({target}) =>
              (location.hash = address('shadow', decision, {...parameters, version: target.value})),
        });
    return [
      title('Shadow', chooser, picker),
      el('p', {}, 'What this version would have said, beside the answers that were given. ',
         version !== decision.live &&
             link(
                 address('versions', decision, {old: decision.live, new: version}),
                 'See what it changes.')),
      logged.includes(version) ? comparison(history, decision, version) :
                                 empty('It has seen no request in this period.'),
    ];
  });
  if (!whole?.count({kind: 'shadow', topic: 'move', version})) return;
  show(heading, 'The latest swaps');
  await showCases(list, decision, {shadow: version, since: whole.since});
}

// A decision's versions, and what differs between two of them.

import {address, inquire} from './api.js';
import {badge, card, choice, el, empty, field, link, show, table, title} from './dom.js';
import {counted, number, shortHash} from './format.js';
import {rolesOf, showHistory} from './history.js';

const CHANGE_TONES = {
  added: 'good',
  removed: 'bad',
  changed: 'warn'
};

// Each version that is in service or in the log, as {version, role, answers, shadowed, first,
// last}.
function versionsIn(history, decision) {
  const roles = new Map(rolesOf(decision));
  if (decision.proposal) roles.set(decision.proposal.version, 'proposed');
  const logged = history.rows.filter(({topic}) => topic === 'outcome').map(({version}) => version);
  const all = [...new Set([...roles.keys(), ...logged])].map((version) => {
    const answers = history.series({topic: 'outcome', version});
    return {
      version,
      role: roles.get(version),
      answers: history.count({topic: 'outcome', version}),
      shadowed: history.count({kind: 'shadow', topic: 'outcome', version}),
      first: answers.findIndex(Boolean),
      last: answers.findLastIndex(Boolean),
    };
  });
  return all.sort((a, b) => !!b.role - !!a.role || (a.role ? 0 : b.last - a.last));
}

function versionTable(history, decision) {
  const rows =
      versionsIn(history, decision)
          .map(
              ({version, role, answers, shadowed, first, last}) =>
                  [link(
                       address('policy', decision, {version, last: 'all'}),
                       el('code', {title: version}, shortHash(version))),
                   role && badge(role, role === 'live' ? 'good' : 'plain'),
                   answers > 0 && `${history.dayAt(first)} to ${history.dayAt(last + 1, -1)}`,
                   number(answers), number(shadowed)]);
  const dates = history.step > 86400 ? 'Answered in the weeks' : 'Answered';
  return card(table(['Version', 'Role', dates, 'Decisions', 'As a shadow'], rows, 3, [2]));
}

// Where as many lines were added as were removed just before them, each takes the place of one.
function counterpart(lines, i) {
  const side = (at) => lines[at]?.[0] === 0 ? 'added' : lines[at]?.[1] === 0 ? 'removed' : '';
  let [start, end] = [i, i];
  while (side(start - 1)) --start;
  while (side(end)) ++end;
  const other = i + (i - start < (end - start) / 2 ? 1 : -1) * (end - start) / 2;
  return side(i) && side(other) && side(other) !== side(i) ? lines[other][2] : undefined;
}

// A line, with the stretch of words marked in which it differs from another.
function marked(text, other) {
  if (other === undefined) return text;
  const [own, others] = [text, other].map((line) => line.match(/[\p{L}\p{N}_.]+|[^]/gu) ?? []);
  const shorter = Math.min(own.length, others.length);
  let [head, tail] = [0, 0];
  while (head < shorter && own[head] === others[head]) ++head;
  while (head + tail < shorter && own.at(-1 - tail) === others.at(-1 - tail)) ++tail;
  const part = (from, to) => own.slice(from, to).join('');
  const end = own.length - tail;
  return [part(0, head), el('mark', {}, part(head, end)), part(end)];
}

function fileChanges({name, change, lines}) {
  let [lastOld, lastNew] = [0, 0];
  const rows = lines?.map(([before, after, text], i) => {
    const skips = i > 0 && before > lastOld + 1 && after > lastNew + 1;
    [lastOld, lastNew] = [before || lastOld, after || lastNew];
    const [kind, sign] = before === 0 ? ['added', '+'] : after === 0 ? ['removed', '−'] : ['', ''];
    return [
      skips && el('tr', {class: 'gap'}, el('td', {colspan: 4}, '⋯')),
      el('tr', {class: kind},
         [before || '', after || '', sign].map((each) => el('td', {class: 'faint'}, each)),
         el('td', {}, kind ? marked(text, counterpart(lines, i)) : text)),
    ];
  });
  return el(
      'div', {class: 'card changes'}, el('h3', {}, name, ' ', badge(change, CHANGE_TONES[change])),
      rows?.length > 0 ?
          el('table', {class: 'code'}, rows) :
          el('p', {},
             lines ?
                 'Only the ends of its lines differ.' :
                 'Its lines are not shown: it is a model or data, or too much of it has changed.'));
}

export async function versions(root, decision, parameters) {
  const [list, changes] = [el('div'), el('div', {id: 'changes'})];
  show(root, title('Versions'), list, changes);
  const history = await showHistory(list, decision, 'all', (each) => versionTable(each, decision));
  if (!history) return;
  const all = versionsIn(history, decision);
  if (all.length === 1)
    return show(
        changes,
        empty('There is only one version.', 'Once there is another, its changes will show here.'));

  // What is coming is set against the live version, and that against the one before it.
  const coming = decision.proposal?.version ?? decision.canary ?? decision.shadows[0];
  const pair = {
    old: parameters.old ?? (coming ? decision.live : all[1].version),
    new: parameters.new ?? coming ?? decision.live,
  };
  const options =
      all.map(({version, role}) => [version, shortHash(version) + (role ? ` (${role})` : '')]);
  const chooser = (side) => choice(options, pair[side], {
    onchange: ({target}) =>
        (location.hash = address('versions', decision, {...pair, [side]: target.value})),
  });
  const {files} = await inquire('changes', decision, pair);
  const changed = files.filter(({change}) => change !== 'same');
  show(
      changes, el('h2', {}, 'Changes'),
      el('div', {class: 'actions'}, field('From', chooser('old')), field('To', chooser('new'))),
      changed.map(fileChanges),
      el('p', {}, `${counted(changed.length, 'file')} of ${files.length} changed.`));
}

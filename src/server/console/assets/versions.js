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
  return card(
      table(['Version', 'Role', 'Answered within', 'Decisions', 'As a shadow'], rows, 3, [2]));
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
         el('td', {}, text)),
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

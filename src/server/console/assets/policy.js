// A version's rules in their order, with how often each has fired.

import {address, inquire} from './api.js';
import {badge, bar, card, choice, el, link, outcomeBadge, panel, table, title, toned} from './dom.js';
import {counted, number, percent, shortHash} from './format.js';
import {periodPicker, rolesOf, showHistory} from './history.js';

function ruleTable(policy, history, scope, find) {
  const total = history.count({...scope, topic: 'outcome'});
  const share = (count) => [percent(count / total), bar(count / total)];
  let place = 0;
  const rows = policy.groups.flatMap(({collects, rules}) => rules.map((rule) => {
    const hits = history.count({...scope, topic: 'rule', name: rule.name});
    const reasons =
        rule.reason ?? (rule.reasons_from.length > 0 && `from ${rule.reasons_from.join(', ')}`);
    return [
      toned(String(++place), 'faint'),
      [
        rule.name !== rule.when && [el('b', {}, rule.name), ' '],
        collects && badge('collected', 'faint'), el('small', {}, el('code', {}, rule.when))
      ],
      rule.then ? outcomeBadge(rule.then) : toned('recorded only', 'faint'),
      reasons,
      hits > 0 ? find({rule: rule.name}, number(hits)) : toned('0', total > 0 && 'warn'),
      share(hits),
    ];
  }));
  rows.push([
    '', el('b', {}, 'otherwise'), outcomeBadge(policy.otherwise.then), policy.otherwise.reason, '',
    ''
  ]);
  return table(['', 'Rule', 'Outcome', 'Reasons', 'Hits', 'Share'], rows, 4, [0, 3, 5]);
}

// A policy has a code for every way in which a feature may be missing, so only those given are
// shown.
function reasonTable(policy, history, scope, find) {
  const total = history.count({...scope, topic: 'outcome'});
  const wording = (code) => policy.reasons.find((reason) => reason.code === code)?.text ?? code;
  const rows =
      history.ranked({...scope, topic: 'reason'})
          .map(
              ([code, count]) => [
                  [wording(code), wording(code) !== code && el('small', {}, el('code', {}, code))],
                  find({reason: code}, number(count)),
                  [percent(count / total), bar(count / total)]]);
  return rows.length > 0 && panel('Reasons given', table([], rows, 1, [2]));
}

export async function policy(root, decision, parameters) {
  const described = await inquire('policy', decision, {version: parameters.version});
  const {version, files} = described;
  const roles = new Map(rolesOf(decision));
  if (!roles.has(version)) roles.set(version, 'kept');
  const isShadow = roles.get(version) === 'shadow';
  const scope = {kind: isShadow ? 'shadow' : 'answer', version};
  await showHistory(root, decision, parameters.last, (history) => {
    const find = (terms, text) => isShadow ?
        text :
        link(address('search', decision, {...terms, version, since: history.since}), text);
    const chooser =
        choice([...roles].map(([hash, role]) => [hash, `${shortHash(hash)} (${role})`]), version, {
          'aria-label': 'Version',
          onchange: ({target}) =>
              (location.hash = address('policy', decision, {...parameters, version: target.value})),
        });
    const total = history.count({...scope, topic: 'outcome'});
    const outcomes =
        history.ranked({...scope, topic: 'outcome'})
            .map(([outcome, count]) => [outcomeBadge(outcome), find({outcome}, number(count)), [
                   percent(count / total), bar(count / total)
                 ]]);
    return [
      title('Policy', chooser, periodPicker('policy', decision, parameters, history)),
      el('p', {},
         `This version ${isShadow ? 'shadowed' : 'made'} ${
             counted(total, 'decision')} in the period. `,
         'Its rules are tried from the top, and the first that holds gives the outcome. Those that are collected are all tried.'),
      card(ruleTable(described, history, scope, find)),
      el('div', {class: 'halves'}, reasonTable(described, history, scope, find),
         el('div', {class: 'stack'}, total > 0 && panel('Outcomes', table([], outcomes)),
            panel(
                'Files',
                table(
                    [],
                    files.map(
                        ({name, sha256}) =>
                            [name,
                             el('code', {title: sha256, class: 'faint'}, sha256.slice(0, 12))]))))),
      files.filter(({text}) => text)
          .map(({name,
                 text}) => card(el('details', {}, el('summary', {}, name), el('pre', {}, text)))),
    ];
  });
}

// Search in the decision log, and export of what it finds.

import {address, inquire} from './api.js';
import {badge, card, choice, el, empty, field, link, outcomeBadge, problem, progress, show, table, title} from './dom.js';
import {counted, moment, shortHash} from './format.js';
import {recordAddress} from './record.js';

const CASES_IN_PAGE = 25;
const DAY_MILLISECONDS = 86400e3;

// The score of the last model, which is the one that has the others' to hand.
function mainScore({scores}) {
  const results = Object.values(scores).at(-1);
  return results?.points !== undefined ? ['Points', results.points] : ['Score', results?.score];
}

// A column reads best with the same places in each row. The record has the rest.
function scoreCell([kind, value]) {
  const places = kind === 'Points' || Math.abs(value) >= 100 ? 1 : 4;
  return el('span', {title: value}, Number.isFinite(value) ? value.toFixed(places) : '–');
}

export function caseTable(decision, cases, shadow) {
  const rows = cases.map(({record, is_referral, shadows, reviews: [review], outcomes}) => {
    const other = shadow && shadows.find(({version}) => version.startsWith(shadow));
    const later = [
      review ? outcomeBadge(review.outcome) : is_referral && badge('waiting', 'faint'),
      outcomes.at(-1)?.label === 1 && badge('went bad', 'bad'),
    ];
    const {reasons, rules} = other || record;
    return [
      [
        link(recordAddress(decision, record), record.id),
        el('small', {class: 'narrow-only'}, moment(record.time))
      ],
      el('time', {}, moment(record.time)),
      [
        outcomeBadge(record.outcome), record.fallback && badge('fallback', 'faint'),
        record.counter_offers && badge('offer', 'faint')
      ],
      shadow ? other && outcomeBadge(other.outcome) : later,
      reasons[0]?.text ?? rules.join('; '),
      scoreCell(mainScore(record)),
    ];
  });
  const header = [
    'Request', 'Time, UTC', shadow ? 'Live' : 'Outcome', shadow ? 'Shadow' : 'Since then',
    shadow ? 'The shadow’s reason or rule' : 'First reason or rule',
    cases.some(({record}) => mainScore(record)[0] === 'Points') ? 'Points' : 'Score'
  ];
  return el('div', {class: 'list-of-cases'}, table(header, rows, 5, [1, 4, 5]));
}

// Shows the cases that match, a page at a time. The server searches for a moment and says where it
// stopped, so a rare case takes several calls.
export async function showCases(list, decision, query) {
  const found = [];
  async function searchOn(from) {
    const wanted = found.length + CASES_IN_PAGE;
    const cases = () => found.length > 0 && caseTable(decision, found, query.shadow);
    do {
      const page = await inquire('records', decision, {...query, from});
      found.push(...page.cases);
      from = page.next;
      show(list, card(cases(), progress('Searching', page.read)));
    } while (from && found.length < wanted && list.isConnected);
    const older = ({target}) => {
      target.disabled = true;
      searchOn(from).catch((error) => list.append(problem(error)));
    };
    const footer =
        el('div', {class: 'actions'}, from && el('button', {onclick: older}, 'Show older'),
           el('p', {}, `${from ? 'The latest ' : ''}${counted(found.length, 'record')}`));
    show(list, found.length > 0 ? card(cases(), footer) : empty('No record matches.'));
  }
  await searchOn();
}

async function exportCsv(decision, query, status) {
  // With this mark, a spreadsheet reads the file as UTF-8.
  let file = new Blob(['\ufeff']);
  let [from, rows] = [undefined, 0];
  do {
    const part = await inquire('export', decision, {...query, from});
    if (!status.isConnected) return;
    file = new Blob([file, part.csv], {type: 'text/csv'});
    [from, rows] = [part.next, rows + part.rows];
    show(status, progress(`Exporting ${counted(rows, 'record')}`, part.read));
  } while (from);
  const href = URL.createObjectURL(file);
  el('a', {href, download: `${decision.name}.csv`}).click();
  setTimeout(() => URL.revokeObjectURL(href), 60e3);
  show(status, el('p', {}, `Exported ${counted(rows, 'record')}.`));
}

function searchForm(decision, policy, parameters, status) {
  const rules = policy.groups.flatMap((group) => group.rules);
  const suggestions = {
    outcome: [...new Set([...rules, policy.otherwise].map((rule) => rule.then).filter(Boolean))],
    reason: policy.reasons.map(({code}) => code),
    rule: rules.map(({name}) => name),
  };
  const text = (name) =>
      [el('input', {
         name,
         value: parameters[name],
         list: suggestions[name] && `${name}s`,
         autocomplete: 'off'
       }),
       suggestions[name] &&
           el('datalist', {id: `${name}s`},
              suggestions[name].map((value) => el('option', {value}))),
  ];
  const date = (name) =>
      el('input', {name, type: 'date', max: '9998-12-31', value: parameters[name]?.slice(0, 10)});
  const entered = () => {
    const given =
        Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));
    // A link from a chart may begin within a day.
    if (given.since && parameters.since?.startsWith(given.since)) given.since = parameters.since;
    return {...parameters, ...given};
  };
  const submit = (event) => {
    event.preventDefault();
    const wanted = address('search', decision, entered());
    if (wanted === location.hash) dispatchEvent(new Event('hashchange'));
    location.hash = wanted;
  };
  const save = async ({target}) => {
    target.disabled = true;
    await exportCsv(decision, queryFor(entered()), status)
        .catch((error) => show(status, problem(error)));
    target.disabled = false;
  };
  const form =
      el('form', {class: 'card', onsubmit: submit},
         el('div', {class: 'fields filters'}, field('Request id', text('id')),
            field('Customer', text('customer')), field('From', date('since')),
            field('To', date('through')), field('Version', text('version')),
            field('Outcome', text('outcome')), field('Reason code', text('reason')),
            field('Rule', text('rule')),
            field(
                'Fallbacks',
                choice(
                    [['', 'With the rest'], ['only', 'Only those']], parameters.fallback,
                    {name: 'fallback'}))),
         el('div', {class: 'actions'}, el('button', {class: 'primary'}, 'Search'),
            el('button', {type: 'button', onclick: save}, 'Export as CSV'),
            link(address('search', decision), 'Clear')));
  return form;
}

// The form's last day is included, and the server's end is not.
function queryFor({through, ...query}) {
  return {
    ...query,
    until: through && new Date(Date.parse(through) + DAY_MILLISECONDS).toISOString()
  };
}

export async function search(root, decision, parameters) {
  const policy = await inquire('policy', decision);
  const [status, list] = [el('div'), el('div', {id: 'records'})];
  const {shadow, shadow_outcome: other} = parameters;
  show(
      root, title('Decisions'),
      shadow &&
          el('p', {},
             `Those to which the shadow ${shortHash(shadow)} gave ${other ?? 'another outcome'}.`),
      searchForm(decision, policy, parameters, status), status, list);
  await showCases(list, decision, queryFor(parameters))
      .catch((error) => show(list, problem(error)));
}

// One decision as a page: what was decided and why, what has happened since, and what was known.

import {address, call, inquire} from './api.js';
import {bar, card, el, empty, field, figures, link, outcomeBadge, outcomeTone, panel, problem, show, table, title, toned} from './dom.js';
import {moment, number, precise, shortHash, withoutMidnight} from './format.js';

const REVIEWER = 'tael-reviewer';
// A subgraph's sample runs to thousands of characters. The JSON has it whole.
const LONGEST_TEXT = 120;

const REMEDIES = {
  fixed_outcome: 'It gave the outcome that the policy has for a failure',
  rules_alone: 'It used the rules that need no model',
  cached_score: 'It used the customer’s last score',
};

// What each decision's form is to begin with, by the decision's name.
export const drafts = new Map();

// An id may be used by two tenants, or again much later.
export const recordAddress = (decision, {id, tenant, time}) =>
    address('record', decision, {id, tenant, time});

const isObject = (value) => typeof value === 'object' && value !== null;

// Each value as [name, value], where the members of an object have dotted names.
export const flattened = (members, prefix = '') =>
    Object.entries(members ?? {})
        .flatMap(
            ([name, value]) => isObject(value) && !Array.isArray(value) ?
                flattened(value, `${prefix}${name}.`) :
                [[prefix + name, value]]);

function shown(value) {
  if (value === null || value === undefined) return toned('missing', 'faint');
  if (typeof value === 'number') return el('span', {title: value}, precise(value));
  if (typeof value === 'string' && withoutMidnight(value) !== value)
    return el('span', {title: value}, withoutMidnight(value));
  const text = Array.isArray(value) ?
      value.map((each) => (typeof each === 'number' ? precise(each) : JSON.stringify(each)))
              .join(', ') ||
          'none' :
      String(value);
  return text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT - 1)}…` : text;
}

// A list of objects, such as an applicant's accounts.
function listTable(name, items) {
  const rows = items.map((item) => new Map(flattened(item)));
  const columns = [...new Set(rows.flatMap((row) => [...row.keys()]))];
  return [
    el('h3', {}, name),
    table(columns, rows.map((row) => columns.map((column) => shown(row.get(column)))))
  ];
}

function values(heading, members, notes = {}) {
  const all = flattened(members);
  const isTable = ([, value]) =>
      Array.isArray(value) && isObject(value[0]) && !Array.isArray(value[0]);
  const items = all.filter((each) => !isTable(each))
                    .map(
                        ([name, value]) =>
                            el('div', {},
                               el('dt', {}, name,
                                  Object.hasOwn(notes, name) && toned(` (${notes[name]})`, 'warn')),
                               el('dd', {}, shown(value))));
  return all.length > 0 &&
      panel(heading, el('dl', {}, items), all.filter(isTable).map((each) => listTable(...each)));
}

export function headline({outcome, scores, outputs}, review) {
  // A scorecard's score is its points.
  const results = Object.entries(scores).flatMap(
      ([model, own]) => ['label', 'score', 'points']
                            .filter(
                                (name) =>
                                    name in own && !(name === 'score' && own.score === own.points))
                            .map((name) => [`${model}.${name}`, own[name]]));
  return figures([
    ['Outcome', outcome, outcomeTone(outcome)],
    review && ['After review', review.outcome, outcomeTone(review.outcome)],
    ...[...results, ...flattened(review ? review.outputs : outputs)].map(
        ([name, value]) => [name, shown(value)]),
  ]);
}

// The reasons given, in their order, each with how far it moved a model's margin the adverse way.
function reasonChart({reasons, attributions = {}}) {
  const weights =
      new Map(Object.values(attributions).reverse().flatMap(({totals}) => Object.entries(totals)));
  const largest = Math.max(...reasons.map(({code}) => Math.abs(weights.get(code) ?? 0)));
  const rows = reasons.map(({code, text}, i) => {
    const weight = weights.get(code);
    const size = weight === undefined ?
        weights.size > 0 && toned('by a rule', 'faint') :
        [number(weight), bar(Math.abs(weight) / largest, weight > 0 ? 'adverse' : 'favourable')];
    return [el('span', {title: code}, `${i + 1}. ${text}`), size];
  });
  const models = Object.keys(attributions);
  return [
    el('div', {class: 'reasons'}, table([], rows)),
    models.length > 0 &&
        el('p', {},
           `Each bar shows how much that reason counted against this case in the model ${
               models.join(' and ')}.`),
  ];
}

// Their conditions are added when the version that decided has been described.
function firedRules(decision, {rules, version}) {
  const row = (name, rule) => [
      [name, rule && rule.when !== name && el('small', {}, el('code', {}, rule.when))],
      rule?.then && outcomeBadge(rule.then)];
  const list = el('div', {}, table([], rules.map((name) => row(name))));
  const addConditions = ({groups}) => {
    const known = groups.flatMap((group) => group.rules);
    show(list, table([], rules.map((name) => row(name, known.find((rule) => rule.name === name)))));
  };
  inquire('policy', decision, {version})
      .then(addConditions, (error) => list.append(problem(error)));
  return list;
}

// Outputs in a line of small type.
export const terms = (outputs) =>
    el('small', {},
       flattened(outputs).map(([name, each], i) => [i > 0 && ', ', `${name} `, shown(each)]));

export function why(decision, record) {
  const {fallback, reasons, rules, counter_offers: offers = {}} = record;
  const asked = new Map(flattened(record.inputs));
  const offerRow = ([input, {value, outputs}]) => [
      [input, terms(outputs)],
      [shown(value), asked.has(input) && el('small', {}, 'in place of ', shown(asked.get(input)))]];
  return card(
      fallback &&
          [
            el('h3', {}, 'Fallback'),
            el('p', {class: 'warn'}, `${REMEDIES[fallback.used]}, as ${fallback.detail}.`)
          ],
      (reasons.length > 0 || !rules) &&
          [
            el('h3', {}, 'Reasons'),
            reasons.length > 0 ? reasonChart(record) : el('p', {}, 'This outcome gives none.'),
          ],
      rules &&
          [
            el('h3', {}, 'Rules that fired'),
            rules.length > 0 ? firedRules(decision, record) : el('p', {}, 'None.'),
          ],
      Object.keys(offers).length > 0 &&
          [el('h3', {}, 'Counter-offers'), table([], Object.entries(offers).map(offerRow))]);
}

function timeline({record, shadows, reviews, outcomes}) {
  const step = (time, what, ...detail) =>
      el('li', {}, what, el('small', {}, `${moment(time)} UTC`), detail);
  const fate = ({label, kind, amount, time, recorded}) => step(time ?? recorded, [
    toned(label === 1 ? 'Went bad' : 'Stayed good', label === 1 ? 'bad' : 'good'),
    kind && ` (${kind})`, amount !== undefined && `, and lost ${precise(amount)}`
  ]);
  return panel(
      'History',
      el('ol', {class: 'timeline'},
         step(
             record.time,
             [`Version ${shortHash(record.version)} answered `, outcomeBadge(record.outcome)]),
         shadows.map(
             (each) => step(
                 each.time,
                 [
                   `The shadow ${shortHash(each.version)} would have said `,
                   outcomeBadge(each.outcome)
                 ])),
         reviews.map(
             (each) => step(
                 each.recorded,
                 [
                   `${each.by}${each.key ? ` (${each.key})` : ''} reviewed it: `,
                   outcomeBadge(each.outcome)
                 ],
                 el('q', {}, each.reason), terms(each.outputs))),
         outcomes.map(fate)));
}

function reviewForm(decision, policy, {record, is_referral}, onReviewed) {
  const by =
      el('input', {required: true, maxlength: 200, value: sessionStorage.getItem(REVIEWER) ?? ''});
  const reason = el('textarea', {required: true, rows: 2});
  const status = el('div');
  const buttons = policy.reviewers_outcomes.filter((outcome) => outcome !== record.outcome)
                      .map(
                          (outcome) =>
                              el('button', {
                                type: 'button',
                                class: `verdict ${outcomeTone(outcome)}`,
                                onclick: () => send(outcome)
                              },
                                 outcome));
  async function send(outcome) {
    if (!form.reportValidity()) return;
    sessionStorage.setItem(REVIEWER, by.value);
    buttons.forEach((button) => (button.disabled = true));
    const review =
        {id: record.id, tenant: record.tenant, outcome, by: by.value, reason: reason.value};
    await call(`/v1/reviews/${encodeURIComponent(decision.name)}`, review)
        .then(onReviewed)
        .catch((error) => show(status, problem(error)));
    buttons.forEach((button) => (button.disabled = false));
  }
  // The Enter key must not choose an outcome.
  const form =
      el('form', {onsubmit: (event) => event.preventDefault()},
         el('div', {class: 'stack'}, field('Your name', by), field('Reason', reason)),
         el('div', {class: 'actions'}, buttons, el('p', {}, 'A review is final.')), status);
  return is_referral ? panel('Settle this referral', form) :
                       card(el('details', {}, el('summary', {}, 'Override this decision'), form));
}

// `policy` is the live one, which says what a reviewer may do.
export function caseView(decision, policy, found, onReviewed) {
  const {record} = found;
  const form = found.reviews.length === 0 && reviewForm(decision, policy, found, onReviewed);
  const [left, right] =
      form && found.is_referral ? [[timeline(found)], [form]] : [[], [timeline(found), form]];
  return el(
      'div', {class: 'stack', id: 'result'}, headline(record, found.reviews[0]),
      el('div', {class: 'halves'}, el('div', {class: 'stack'}, why(decision, record), left),
         el('div', {class: 'stack'}, right)),
      workings(record));
}

export const workings = (record) =>
    [values('Portfolio', record.portfolio),
     values('Features', record.features, record.notes),
     values('Inputs', record.inputs, record.notes),
     card(
         el('details', {}, el('summary', {}, 'All of it, as JSON'),
            el('pre', {}, JSON.stringify(record, null, 2)))),
];

export function caseActions(decision, policy, {inputs}) {
  const customer = new Map(flattened(inputs)).get(policy.customer);
  return el('div', {class: 'actions'}, [
    customer &&
        el('a', {class: 'button', href: address('search', decision, {customer})},
           'This customer’s decisions'),
    el('a', {
      class: 'button',
      href: address('try', decision),
      onclick: () => drafts.set(decision.name, inputs)
    },
       'Try a variation'),
  ]);
}

export async function record(root, decision, parameters) {
  const {id, tenant, time} = parameters;
  const [policy, {cases}] =
      await Promise.all([inquire('policy', decision), inquire('records', decision, {id})]);
  const fits = (wanted, actual) => !wanted || wanted === actual;
  const found = cases.find(
      (each) => each.record.id === id && fits(tenant, each.record.tenant) &&
          fits(time, each.record.time));
  if (!found)
    return show(
        root, title(id),
        empty('There is no such record.', 'It may have been erased, or have expired.'));
  show(
      root, title(id, caseActions(decision, policy, found.record)),
      el('p', {},
         `Tenant ${found.record.tenant}. Entry ${number(found.record.seq)} of the log, recorded ${
             moment(found.record.recorded)} UTC.`),
      caseView(decision, policy, found, () => record(root, decision, parameters)));
}

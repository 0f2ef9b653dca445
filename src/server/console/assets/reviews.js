// The queue of referrals, beside the case in hand.

import {inquire} from './api.js';
import {el, empty, link, problem, progress, show, title} from './dom.js';
import {age, counted} from './format.js';
import {caseActions, caseView, recordAddress, terms} from './record.js';

const CASES_IN_PAGE = 25;

export async function reviews(root, decision) {
  const policy = await inquire('policy', decision);

  function draw({cases, open, elsewhere}, skip, place, notice) {
    const detail = el('div');
    const buttons = cases.map(
        ({record}, i) =>
            el('button', {class: 'case', onclick: () => choose(i)}, el('b', {}, record.id),
               el('small', {}, record.fallback?.cause ?? record.rules.at(-1)),
               el('small', {}, `Waiting ${age(record.time)}`)));
    function choose(chosen) {
      buttons.forEach((button, i) => button.ariaCurrent = i === chosen ? 'true' : null);
      const {record} = cases[chosen];
      const onReviewed = ({id, outcome, outputs}) =>
          load(skip, chosen, [`${id} was settled: ${outcome}. `, terms(outputs)]);
      show(
          detail,
          title(
              link(recordAddress(decision, record), record.id),
              caseActions(decision, policy, record)),
          caseView(decision, policy, cases[chosen], onReviewed));
    }
    const turn = (text, to) => el(
        'button', {onclick: () => load(to).catch((error) => show(detail, problem(error)))}, text);
    show(
        root, title('Reviews'),
        open > 0 && el('p', {}, `${counted(open, 'referral')} to settle, the oldest first.`),
        elsewhere > 0 &&
            el('p', {},
               `Not listed: ${
                   counted(
                       elsewhere,
                       'referral')} that reviewers have claimed, with no review in this replica’s log.`),
        notice && el('p', {role: 'status', class: 'notice'}, notice),
        open === 0 ?
            empty('No referral is waiting.', 'To override any other decision, open its record.') :
            el('div', {class: 'panes'},
               el('div', {class: 'card queue'}, buttons,
                  el('div', {class: 'actions'},
                     skip > 0 && turn('Older', Math.max(0, skip - CASES_IN_PAGE)),
                     skip + cases.length < open && turn('Newer', skip + cases.length))),
               detail));
    if (cases.length > 0) choose(Math.min(place, cases.length - 1));
  }

  // The oldest are the last that the server comes to, so nothing is shown until it has read all.
  async function load(skip, place = 0, notice = '') {
    while (root.isConnected) {
      const queue = await inquire('queue', decision, {skip});
      if (queue.read < 1)
        show(root, title('Reviews'), progress('Reading the log', queue.read));
      else if (queue.cases.length > 0 || queue.open === 0)
        return draw(queue, skip, place, notice);
      else
        skip = Math.max(0, skip - CASES_IN_PAGE);
    }
  }
  await load(0);
}

- name: a small loan is approved, at the higher rate
  inputs:
    time: 2025-06-02T09:30:00Z
    amount: 5000
    term: 24
    applicant: {id: c-0001, born: 1990-04-17, income: 2600, postcode: " n1 7gu"}
    accounts:
      - {type: mortgage, payment: 520.40}
      - {type: card, payment: 45.10}
      - {type: loan, payment: 210, closed: 2023-01-31}
  expect: {outcome: approve, outputs: {rate: 0.129, instalment: 237.48}}

- name: too large a loan is declined, with a smaller and a longer one on offer
  like: a small loan is approved, at the higher rate
  inputs: {amount: 15000}
  expect: {reasons: [unaffordable], counter_offers: {amount: 10500, term: 36}}

- name: an offer stays within what may be requested in a month
  like: too large a loan is declined, with a smaller and a longer one on offer
  events: [{inputs: {applicant: {id: c-0001}, amount: 26000}, ago: 10d, times: 2}]
  expect: {outcome: decline, counter_offers: {amount: 8000, term: null}}

- name: a default under two years ago is declined, and no offer can mend it
  like: a small loan is approved, at the higher rate
  inputs: {accounts: [{type: card, payment: 0, defaulted: 2023-06-03}]}
  expect: {reasons: [recent_default], counter_offers: {amount: null, term: null}}

- name: one is eighteen from midnight in London
  like: a small loan is approved, at the higher rate
  inputs: {time: 2025-06-01T23:00:00Z, applicant: {born: 2007-06-02}}
  expect: {outcome: approve}

- name: a second earlier one is not
  like: one is eighteen from midnight in London
  inputs: {time: 2025-06-01T22:59:59Z}
  expect: {reasons: [minor]}

- name: a postcode that is none is reviewed
  like: a small loan is approved, at the higher rate
  inputs: {applicant: {postcode: "90210"}}
  expect: {outcome: review, rules: [odd postcode]}

- name: five open cards are reviewed
  like: a small loan is approved, at the higher rate
  inputs: {accounts: [&card {type: card, payment: 20}, *card, *card, *card, *card]}
  expect: {outcome: review, rules: [many cards]}

- name: much requested in a month is reviewed
  like: a small loan is approved, at the higher rate
  events: [{inputs: {applicant: {id: c-0001}, amount: 28000}, ago: 10d, times: 2}]
  expect: {outcome: review, rules: [much requested]}

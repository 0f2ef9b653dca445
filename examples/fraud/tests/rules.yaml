- name: a card with no history is reviewed
  inputs: {card: card-1, terminal: grocer, amount: 40, time: 2025-03-31T12:00:00Z}
  expect: {outcome: review, reasons: [new_card]}

- name: a usual payment is approved
  like: a card with no history is reviewed
  events:
    - {inputs: {card: card-1, terminal: grocer, amount: 38}, ago: 9d}
    - {inputs: {card: card-1, terminal: grocer, amount: 45}, ago: 2d}
  expect: {outcome: approve}

- name: ten times the usual amount is declined
  like: a card with no history is reviewed
  inputs: {amount: 400}
  events: [{inputs: {card: card-1, terminal: grocer, amount: 40}, ago: 2d, times: 5}]
  expect: {outcome: decline, rules: [likely fraud]}

- name: three and a half times the usual amount is reviewed
  like: a card with no history is reviewed
  inputs: {amount: 140}
  events: [{inputs: {card: card-1, terminal: grocer, amount: 40}, ago: 2d, times: 5}]
  expect: {outcome: review, rules: [possible fraud]}

- name: a blocked terminal is declined even while the models are down
  like: a card with no history is reviewed
  inputs: {terminal: terminal-666}
  failure: model_error
  expect: {outcome: decline, reasons: [blocked_terminal], fallback: model_error}

- name: the twenty-first payment in a day is reviewed
  like: a card with no history is reviewed
  events: [{inputs: {card: card-1, terminal: grocer, amount: 40}, ago: 1h, times: 20}]
  expect: {outcome: review}

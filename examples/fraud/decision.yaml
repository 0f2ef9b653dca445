# A card is presented at a terminal.
name: fraud
customer: card
event: payments

inputs:
  card: string
  terminal: string
  amount: {type: number, min: 0}
  time: timestamp

events:
  chargebacks: {card: string, terminal: string, time: timestamp}  # When the fraud was reported.

features:
  card_payments_1d: {count: payments, by: card, window: 1d}
  card_mean_30d: {mean: amount, by: card, window: 30d, include_current: false}
  amount_to_mean: amount / card_mean_30d
  card_chargebacks_7d: {count: chargebacks, by: card, window: 7d}
  terminal_chargebacks_7d: {count: chargebacks, by: terminal, window: 7d}
  recent: {sequence: math.log(1 + amount), events: 16, by: card, window: 30d}
  around:
    subgraph: [card, terminal]
    edges:
      - {of: payments, between: [card, terminal], values: math.log(1 + amount)}
      - {of: chargebacks, between: [card, terminal]}
    window: 30d
    fanout: [9, 9]  # 200 nodes.
    counts: [1d, 7d, 14d, 30d]
    width: 64

models:
  network: {file: sage.onnx, inputs: {nodes: around.nodes, mask: around.mask}}
  habits: {file: gru.onnx, inputs: {values: recent.values, ages: recent.ages, mask: recent.mask}}
  risk: {file: forest.ubj, inputs: {network_score: network.score, habits_score: habits.score}}

outcomes: [approve, review, decline]

rules:
  - {name: blocked, when: terminal in lists.blocked, then: decline, reason: blocked_terminal}
  # The models were trained on cards with a history, and their scores mean little without one.
  - {name: new card, when: "!has(card_mean_30d)", then: review, reason: new_card}
  - {name: likely fraud, when: risk.score >= 0.8, then: decline, reasons_from: risk}
  - {name: possible fraud, when: risk.score >= 0.2, then: review, reasons_from: risk}
  - {name: many payments, when: card_payments_1d > 20, then: review, reason: many_payments}
otherwise: approve

reasons:
  blocked_terminal: The terminal is blocked
  new_card: The card has no payment in the last 30 days
  # A code with a `when` stands for its features only where its words are true.
  many_payments: {text: Many payments on the card today, features: card_payments_1d, when: card_payments_1d > 10}
  activity: {text: The number of payments on the card today, features: card_payments_1d}
  amount:
    text: An unusual amount for this card
    features: [amount, card_mean_30d, amount_to_mean]
    when: amount_to_mean > 2 || amount_to_mean < 0.5
  spending: {text: The amounts that this card pays, features: [amount, card_mean_30d, amount_to_mean]}
  card_history: {text: Fraud was reported on this card, features: card_chargebacks_7d, when: card_chargebacks_7d > 0}
  terminal_history:
    text: Fraud was reported at this terminal
    features: terminal_chargebacks_7d
    when: terminal_chargebacks_7d > 0
  reports: {text: The record of this card and terminal, features: [card_chargebacks_7d, terminal_chargebacks_7d]}
  pattern: {text: The pattern of payments around this card and terminal, features: network.score}
  recent_payments: {text: The card's latest payments, features: habits.score}

service:
  deadline: 200ms
  on_failure: [rules_alone, review]

# A customer writes to the bank. A message about a risk goes to the fraud desk at once.
name: text

inputs:
  text: string

models:
  intent:
    choose:
      - {file: light.json, when: size(text) <= 40}
      - {file: full.json}

outcomes: [escalate, review, route]

rules:
  - collect:
      - when: intent.lost_or_stolen_card + intent.compromised_card + intent.lost_or_stolen_phone > 0.3
        name: stolen
        then: escalate
        reason: stolen
      - when: >-
          intent.card_payment_not_recognised + intent.cash_withdrawal_not_recognised
          + intent.direct_debit_payment_not_recognised > 0.3
        name: unknown payment
        then: escalate
        reason: unknown_payment
  - {name: cut, when: intent.cut > 0, then: review, reason: too_long}
  - {name: unclear, when: intent.score < 0.5, then: review, reason: unclear}
otherwise: route

outputs:
  queue: {value: intent.label, when: "outcome == 'route'"}

reasons:
  stolen: A card or a phone may be in someone else's hands
  unknown_payment: The customer does not recognise a payment
  too_long: The model read only a part of the message
  unclear: The model is unsure what the message is about

service:
  on_failure: review

- name: a stolen card is escalated
  inputs: {text: My wallet was stolen with my card in it}
  expect: {outcome: escalate, reasons: [stolen]}

- name: an unknown payment is escalated
  inputs: {text: There is a card payment on my statement that I never made}
  expect: {outcome: escalate, reasons: [unknown_payment]}

- name: a plain question goes to its queue
  inputs: {text: "What exchange rate do you use?"}
  expect: {outcome: route, outputs: {queue: exchange_rate}}

- name: chatter is reviewed
  inputs: {text: Lovely weather today}
  expect: {outcome: review, reasons: [unclear]}

- name: a message too long for the model is reviewed
  inputs:
    text: >-
      I have a question about the exchange rate that you use when I pay abroad. Last month I went to three
      countries, and in each of them I paid for a hotel, some meals and a few train tickets. When I came home
      and compared my statement with the receipts, the rate seemed to differ from one day to the next, and it
      was never quite the one that I saw in the newspaper that morning. Could you tell me which rate applies,
      at what time of day it is fixed, and whether it is different at weekends?
  expect: {outcome: review, reasons: [too_long]}

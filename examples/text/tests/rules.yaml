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

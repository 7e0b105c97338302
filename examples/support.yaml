# A support process from end to end. A ticket arrives by a signed webhook, a model reads it, and the stock agent puts a
# replacement on hold. A member approves, the customer pays the postage, and the shipping agent sends the part. If
# anything fails or the run is canceled, the hold is released.
#   HOOK_SECRET=... SLACK_URL=... MODEL_URL=... STOCK_URL=... SHIPPING_URL=... \
#     dragoman apply examples/support.yaml --account support
dragoman: 1

credentials:
  hook-secret: {type: signing_secret, secret: {env: HOOK_SECRET}}
  ops-url: {type: secret_url, secret: {env: SLACK_URL}}

agents:
  stock: {card: {env: STOCK_URL}}
  shipping: {card: {env: SHIPPING_URL}}

models:
  default: {base_url: {env: MODEL_URL}, model: llama3.2}

channels:
  ops: {type: slack, credential: ops-url, alerts: [agent_unhealthy]}

recipes:
  read-ticket:
    description: Finds the part that a ticket is about.
    prompt:
      system: Say which part the customer wants replaced, and why, in one sentence.
      user: "{{ input.text }}"
    output_schema:
      type: object
      required: [sku, reason]
      properties: {sku: {type: string}, reason: {type: string}}

workflows:
  replace-part:
    description: Replaces a faulty part, once a member agrees and the postage is paid.
    input_schema:
      type: object
      required: [ticket, text]
      properties: {ticket: {type: string}, text: {type: string}}
    steps:
      - {id: read, recipe: read-ticket, input: {text: "{{ input.text }}"}, retry: {attempts: 3}}
      - id: hold
        agent: stock
        input: {hold: "{{ steps.read.output.sku }}", ticket: "{{ input.ticket }}"}
        undo:
          # It names the ticket, not the hold's result, so it also works if that result was lost.
          - {id: release, agent: stock, input: {release: "{{ input.ticket }}"}, retry: {attempts: 5}}
      - id: review
        approval:
          message: "Replace {{ steps.read.output.sku }} for ticket {{ input.ticket }}? {{ steps.read.output.reason }}"
          channel: ops
          expires: 3d
      - {id: postage, event: {name: paid, key: "{{ input.ticket }}"}, timeout: 14d}
      - {id: ship, agent: shipping, input: {hold: "{{ steps.hold.output.id }}"}}
    on_failure:
      - id: tell
        notify: {channel: ops, message: "Ticket {{ input.ticket }} stopped at {{ error.step }}: {{ error.message }}"}
    output: {parcel: "{{ steps.ship.output.parcel }}"}
    tests:
      - name: an approved and paid replacement is shipped
        input: &ticket {ticket: T-1, text: My M6 screw snapped.}
        mocks:
          read: &screw {output: {sku: VIS-M6, reason: It snapped.}}
          hold: &held {output: {id: H-1}}
          review: {}
          postage: {output: {amount: 5}}
          ship: {output: {parcel: P-1}}
        expect: {parcel: P-1}
        steps:
          postage: {key: T-1}
          ship: {input: {hold: H-1}}
          release: {status: skipped}
      - name: postage that is never paid releases the hold
        input: *ticket
        mocks:
          read: *screw
          hold: *held
          review: {}
          postage: {error: {code: timeout, message: Nobody paid.}}
          release: {}
        error: timeout
        steps:
          release: {input: {release: T-1}}
          tell: {message: "Ticket T-1 stopped at postage: Nobody paid."}

triggers:
  tickets:
    webhook: {signature: standard, credential: hook-secret}
    if: request.body.type == 'ticket.opened'
    run: replace-part
    input: {ticket: "{{ request.body.id }}", text: "{{ request.body.text }}"}
  payments:
    webhook: {signature: standard, credential: hook-secret}
    event: {name: paid, key: "{{ request.body.ticket }}"}

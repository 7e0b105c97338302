# A refund: a fraud score, a member's approval if it is large or risky, and one call to the payments agent.
#   FRAUD_URL=... FRAUD_KEY=... PAYMENTS_URL=... dragoman apply examples/refund.yaml --account support
#   dragoman run refund --account support --input '{"order": "A-1001", "amount": 250}'
dragoman: 1

credentials:
  fraud-key: {type: api_key, header: X-API-Key, secret: {env: FRAUD_KEY}}

agents:
  payments:
    card: {env: PAYMENTS_URL}

recipes:
  fraud-score:
    description: How likely a refund is to be fraud, from 0 to 1.
    input_schema: &refund
      type: object
      required: [order, amount]
      properties:
        order: {type: string, description: "The order's number, such as A-1001"}
        amount: {type: number, exclusiveMinimum: 0}
    http:
      base_url: {env: FRAUD_URL}
      path: "orders/{{ input.order }}/risk"
      query: {amount: "{{ input.amount }}"}
      credential: fraud-key
    output: {risk: "{{ response.body.score }}"}
    output_schema:
      type: object
      required: [risk]
      properties: {risk: {type: number, minimum: 0, maximum: 1}}

workflows:
  refund:
    description: Refund an order. A person approves any refund that is over 100 or looks risky.
    examples: ['{"order": "A-1001", "amount": 250}']
    input_schema: *refund
    steps:
      - id: fraud
        recipe: fraud-score
        input: "{{ input }}"
        timeout: 10s
        retry: {attempts: 3, backoff: 1s}
      - id: review
        if: "{{ input.amount > 100 or steps.fraud.output.risk > 0.5 }}"
        approval:
          message: "Refund {{ input.amount | money }} on {{ input.order }}? Its risk is {{ steps.fraud.output.risk }}."
          expires: 3d
      # No `retry`: if the answer is lost, the step fails with unknown_outcome and nobody is paid twice.
      - id: pay
        agent: payments
        input: {order: "{{ input.order }}", amount: "{{ input.amount | money }}"}
    output:
      payment: "{{ steps.pay.output }}"
      approved_by: "{{ steps.review.output.by | default(none) }}"
    text: "{{ input.amount | money }} was refunded on {{ input.order }}."
    tests:
      - name: a small refund is paid at once
        input: {order: A-1, amount: 100}
        mocks:
          fraud: &harmless {output: {risk: 0.1}}
          pay: &paid {output: {reference: R-1}}
        expect: {approved_by: null}
        steps: {pay: {input: {order: A-1, amount: 100}}}
      - name: a refund over 100 is approved, then paid
        input: {order: A-2, amount: 100.01}
        mocks: {fraud: *harmless, review: {output: {by: someone@example.com}}, pay: *paid}
        expect: {payment: {reference: R-1}, approved_by: someone@example.com}
      - name: a risky refund that is rejected is not paid
        input: {order: A-3, amount: 20}
        mocks: {fraud: {output: {risk: 0.9}}, review: {error: {code: rejected}}}
        error: rejected
        steps: {pay: {status: skipped}}

hosted:
  refunds:
    title: Refunds agent
    description: Refunds orders.
    skills: [refund]

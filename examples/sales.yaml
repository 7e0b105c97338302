# The sales team registers the stock agent, and hosts an orders agent that calls it.
#   STOCK_URL=http://127.0.0.1:8000/a2a/logistics/stock STOCK_KEY=... \
#     dragoman apply examples/sales.yaml --account sales
dragoman: 1

credentials:
  stock-key: {type: api_key, secret: {env: STOCK_KEY}}

agents:
  stock:
    card: {env: STOCK_URL}
    credential: stock-key
    trust: self_hosted

recipes:
  totals:
    description: Net, VAT and total of an order line.
    input_schema:
      type: object
      required: [quantity, unit_price]
      properties: {quantity: {type: integer}, unit_price: {type: number}}
    compute:
      net: "{{ (input.quantity * input.unit_price) | money }}"
      vat: "{{ (((input.quantity * input.unit_price) | money) * 0.2) | money }}"
      total: "{{ (((input.quantity * input.unit_price) | money) * 1.2) | money }}"
    tests:
      - name: VAT is 20%
        input: {quantity: 500, unit_price: 0.08}
        expect: {net: 40, vat: 8, total: 48}

workflows:
  quote:
    description: Quote a quantity of one reference, with 20% VAT. Offers a partial delivery when stock is short.
    examples: ['{"sku": "VIS-M6", "quantity": 500}']
    tags: [orders]
    input_schema:
      type: object
      required: [sku, quantity]
      properties:
        sku: {type: string, description: "The reference, such as VIS-M6"}
        quantity: {type: integer, minimum: 1}
    steps:
      - id: stock
        agent: stock
        skill: check-stock
        input: {sku: "{{ input.sku }}"}
        timeout: 30s
        retry: {attempts: 3, backoff: 1s}
      - id: unknown
        if: "{{ steps.stock.output.unit_price is not defined }}"
        fail: {code: unknown_reference, message: "There is no reference {{ input.sku }}."}
      - id: deliverable
        set: "{{ [input.quantity, steps.stock.output.available | int] | min }}"
      - id: price
        recipe: totals
        input: {quantity: "{{ steps.deliverable.output }}", unit_price: "{{ steps.stock.output.unit_price }}"}
    output:
      sku: "{{ input.sku }}"
      requested: "{{ input.quantity }}"
      quantity: "{{ steps.deliverable.output }}"
      partial: "{{ steps.deliverable.output < input.quantity }}"
      unit_price: "{{ steps.stock.output.unit_price }}"
      net: "{{ steps.price.output.net }}"
      vat: "{{ steps.price.output.vat }}"
      total: "{{ steps.price.output.total }}"
    text: >-
      {% if output.quantity == 0 %}{{ output.sku }} is out of stock.{% else %}{% if output.partial %}Only
      {{ output.quantity }} of {{ output.requested }} are in stock, so we offer a partial delivery.
      {% endif %}{{ output.quantity }} x {{ output.sku }} at {{ output.unit_price | money }}: net
      {{ output.net | money }}, VAT {{ output.vat | money }}, total {{ output.total | money }}.{% endif %}
    tests:
      - name: an order that is in stock is quoted in full
        input: {sku: VIS-M6, quantity: 500}
        mocks: {stock: {output: {available: 1200, unit_price: 0.08}}}
        expect: {quantity: 500, partial: false, total: 48}
        steps: {stock: {input: {sku: VIS-M6}}}
      - name: a partial delivery is offered when stock is short
        input: {sku: ECR-M6, quantity: 2000}
        mocks: {stock: {output: {available: 800, unit_price: 0.05}}}
        expect: {requested: 2000, quantity: 800, partial: true, total: 48}
      - name: an unknown reference is refused
        input: {sku: VIS-M8, quantity: 1}
        mocks: {stock: {output: {known: false}}}
        error: unknown_reference

hosted:
  orders:
    title: Orders agent
    description: Quotes for the catalogue.
    skills: [quote]

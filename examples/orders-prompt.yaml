# The orders agent as a conversation: a model, with the stock agent of logistics.yaml and a calculator as its tools.
#   STOCK_URL=http://127.0.0.1:8000/a2a/logistics/stock STOCK_KEY=... MODEL_URL=http://localhost:11434/v1 \
#     dragoman apply examples/orders-prompt.yaml --account sales
#   dragoman run take-order --account sales --text "A quote for 500 VIS-M6, please"
dragoman: 1

credentials:
  stock-key: {type: api_key, secret: {env: STOCK_KEY}}

agents:
  stock:
    card: {env: STOCK_URL}
    credential: stock-key

models:
  default: {base_url: {env: MODEL_URL}, model: llama3.2}

recipes:
  line-total:
    description: The total of an order line, with 20% VAT.
    input_schema:
      type: object
      required: [quantity, unit_price]
      properties: {quantity: {type: integer}, unit_price: {type: number}}
    compute:
      total: "{{ (((input.quantity * input.unit_price) | money) * 1.2) | money }}"
    tests:
      - name: VAT is added
        input: {quantity: 500, unit_price: 0.08}
        expect: {total: 48}

  take-order:
    description: Answers questions about the catalogue, and gives quotes.
    examples: ["A quote for 500 VIS-M6, please"]
    prompt:
      system: >-
        You take orders for a hardware wholesaler. Look up every reference with the stock tool, and work out every
        total with line-total. If stock is short, offer a partial delivery. Never guess a price.
      tools:
        - {agent: stock, skill: check-stock}
        - line-total
      max_turns: 6
      temperature: 0

hosted:
  order-desk:
    title: Orders agent
    description: Quotes for the catalogue, in conversation.
    skills: [take-order]

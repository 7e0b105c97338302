# The logistics team hosts a stock agent.
#   dragoman apply examples/logistics.yaml --account logistics
#   dragoman key create stock --account logistics --caller sales
dragoman: 1

workflows:
  check-stock:
    description: >-
      Availability and unit price of a reference. Send {"sku": "VIS-M6"}, or name the reference in a sentence.
    examples: ["Do you have VIS-M6 in stock?"]
    tags: [stock]
    steps:
      - id: shelves
        set:
          VIS-M6: {label: M6 screw, available: 1200, unit_price: 0.08}
          ECR-M6: {label: M6 nut, available: 800, unit_price: 0.05}
          RON-M6: {label: M6 washer, available: 0, unit_price: 0.02}
      - id: named
        set: "{{ (input.sku | default('') if input is mapping else input) | string | upper | regex_findall('[A-Z0-9]+-[A-Z0-9]+') }}"
      - id: sku
        set: "{{ steps.named.output | select('in', steps.shelves.output) | first | default(none) }}"
      - id: answer
        switch:
          - when: "{{ steps.sku.output is not none }}"
            steps:
              - id: found
                set:
                  known: true
                  sku: "{{ steps.sku.output }}"
                  label: "{{ steps.shelves.output[steps.sku.output].label }}"
                  available: "{{ steps.shelves.output[steps.sku.output].available }}"
                  unit_price: "{{ steps.shelves.output[steps.sku.output].unit_price }}"
          - steps:
              - id: unknown
                set:
                  known: false
                  references: "{{ steps.shelves.output | list }}"
    text: >-
      {% if output.known %}{{ output.sku }} ({{ output.label }}): {{ output.available }} available at
      {{ output.unit_price | money }} each.{% else %}I know no such reference. I know
      {{ output.references | join(', ') }}.{% endif %}
    tests:
      - name: a reference is looked up
        input: {sku: VIS-M6}
        expect: {known: true, available: 1200, unit_price: 0.08}
      - name: a reference is found in a sentence
        text: Any ecr-m6 left?
        expect: {sku: ECR-M6, available: 800}
      - name: an unknown reference gets the list of references
        input: {sku: VIS-M8}
        expect: {known: false, references: [VIS-M6, ECR-M6, RON-M6]}

hosted:
  stock:
    title: Stock agent
    description: Knows what is on the shelves, and what it costs.
    skills: [check-stock]

# The tools that the MCP conformance kit calls by name, as ordinary recipes and workflows.
recipes:
  test_simple_text: {compute: Some text.}
  test_image_content:
    compute: An image.
    files: {name: dot.png, media_type: image/png, bytes: iVBORw0KGgo=}
  test_audio_content:
    compute: A sound.
    files: {name: beep.wav, media_type: audio/wav, bytes: UklGRg==}
  test_embedded_resource:
    compute: A file.
    files: {name: note.txt, media_type: text/plain, text: A note.}
  test_multiple_content_types:
    compute: Two files.
    files:
      - {name: dot.png, media_type: image/png, bytes: iVBORw0KGgo=}
      - {name: note.txt, media_type: text/plain, text: A note.}
  test_tool_with_progress: {python: report_progress}
  json_schema_2020_12_tool:
    input_schema:
      $schema: https://json-schema.org/draft/2020-12/schema
      type: object
      $defs:
        address: {$anchor: addressDef, type: object}
      properties: {address: {$ref: "#/$defs/address"}, phone: {type: string}, email: {type: string}}
      allOf: [{anyOf: [{required: [phone]}, {required: [email]}]}]
      if: {required: [address]}
      then: {required: [phone]}
      else: {required: [email]}
      additionalProperties: false
    compute: Noted.
  with_header:
    input_schema: {type: object, properties: {region: {type: string, x-mcp-header: Region}}}
    compute: Noted.
  test_logging_tool: {compute: Done.}
  greet: {compute: "Hello, {{ input.name }}!"}
  slow_compute: {python: pause}
  protocol_error_job: {python: crash}

workflows:
  test_error_handling:
    steps: [{id: stop, fail: {message: It failed on purpose.}}]
  test_elicitation:
    steps:
      - id: who
        ask:
          message: "{{ input }}"
          schema: {type: object, properties: {username: {type: string}, email: {type: string}}}
  test_elicitation_sep1034_defaults:
    steps:
      - id: form
        ask:
          message: Check these.
          schema:
            type: object
            properties:
              name: {type: string, default: John Doe}
              age: {type: integer, default: 30}
              score: {type: number, default: 95.5}
              status: {type: string, enum: [active, inactive, pending], default: active}
              verified: {type: boolean, default: true}
  test_elicitation_sep1330_enums:
    steps:
      - id: form
        ask:
          message: Choose.
          schema:
            type: object
            properties:
              untitledSingle: {type: string, enum: [option1, option2]}
              titledSingle: {type: string, oneOf: &titled [{const: value1, title: One}, {const: value2, title: Two}]}
              legacyEnum: {type: string, enum: [opt1, opt2], enumNames: [One, Two]}
              untitledMulti: {type: array, items: {type: string, enum: [option1, option2]}}
              titledMulti: {type: array, items: {anyOf: *titled}}
  test_input_required_result_elicitation: &asks_name
    steps:
      - &name
        id: who
        ask:
          message: Your name?
          schema: {title: user_name, type: object, required: [name], properties: {name: {type: string}}}
  test_input_required_result_capabilities: *asks_name
  test_streaming_elicitation: *asks_name
  test_input_required_result_request_state: &confirms
    steps:
      - id: sure
        ask: {message: "Sure?", schema: {type: object, properties: {ok: {type: boolean}}}}
  test_input_required_result_tampered_state: *confirms
  test_input_required_result_multi_round:
    steps:
      - *name
      - id: colour
        ask: {message: "Your colour?", schema: {type: object, properties: {color: {type: string}}}}
  test_tool_with_task:
    steps: [*name, &pause {id: pause, wait: 1s}]
    output: "Hello, {{ steps.who.output.name }}."
  failing_job:
    steps: [*pause, {id: stop, fail: {message: It failed on purpose.}}]
  confirm_delete:
    steps:
      - *pause
      - id: sure
        ask: &confirm {message: "Delete it?", schema: {type: object, properties: {confirm: {type: boolean}}}}
  multi_input:
    steps:
      - *pause
      - id: both
        parallel: {one: [{id: first, ask: *confirm}], two: [{id: second, ask: *confirm}]}

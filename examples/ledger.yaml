# Hosts the Python function in ledger.py. Every Dragoman process needs the setting.
#   export PYTHON_RECIPES=examples.ledger=finance
#   dragoman account create finance
#   dragoman apply examples/ledger.yaml --account finance
#   dragoman run total-ledger --account finance --input '{"group_by": "team"}' --file expenses.csv
dragoman: 1

recipes:
  total-ledger:
    python: total_ledger
    examples: ['{"group_by": "team"}']
    tests:
      - name: a request with no file is declined
        input: {group_by: team}
        error: rejected

hosted:
  ledger:
    title: Ledger agent
    skills: [total-ledger]

import csv

from tests.harness.usage import add_calls


def test_usage_and_budgets(team, dragoman):
    def rows(*options):
        return list(csv.DictReader(dragoman("usage", "--account", team.slug, *options).out.splitlines()))

    add_calls(team, 3)
    add_calls(team, 1, agent="large")
    assert [(row["caller"], row["cost"]) for row in rows("--group-by", "caller", "--model", "default")] == [
        ("acme", "0.3")
    ]

    dragoman("account", "update", team.slug, "--budget", "0.5/month", "--budget", "1000tokens/day")
    dragoman("account", "update", team.slug, "--name", "Shop")
    assert [(row["limit"], row["spent"], row["percent"]) for row in rows("--budgets")] == [
        ("1000", "440", "44"),
        ("0.5", "0.4", "80"),
    ]
    assert "such as 500/month" in dragoman("account", "update", team.slug, "--budget", "500", exits=1).err
    dragoman("account", "update", team.slug, "--budget", "none")
    assert rows("--budgets") == []
